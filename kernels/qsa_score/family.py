"""The indexer's score of every block of four tokens, from a paged cache of pooled keys."""

from mkbench import Family, gather_floor
from mkbench.spec.fields import of_fields

from . import inputs, lanes, reference

LOOKUPS = ("table", "requests", "lengths")

FAMILY = Family(
    shapes=[dict(rows=5, blocks=1000)],
    validate=of_fields(inputs.Shape, inputs.validate),
    inputs=inputs.random,
    shape_of=inputs.shape_of,
    reference=reference.scores,
    check=reference.check,
    fixtures=inputs.FIXTURES,
    lanes=dict(
        stream=lanes.stream,
        op=lanes.operator,
        gather=gather_floor(reference.rows_read, prepared=LOOKUPS),
        torch=lanes.stock_torch,
    ),
    hot=("q", *LOOKUPS),
    activations=("q",),
    constrained=("pooled",),  # every key has an output of its own
    bytes_read=reference.bytes_read,
    work=reference.work,
    on_device=True,
)
