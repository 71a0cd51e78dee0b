"""Decode attention over the tokens that each row lists, in a paged cache."""

from mkbench import Family, Lane, gather_floor
from mkbench.spec.fields import of_fields

from . import inputs, lanes, peers, reference

LOOKUPS = ("indices", "table", "requests")

FAMILY = Family(
    shapes=[dict(rows=2, context=3000)],
    validate=of_fields(inputs.Shape, inputs.validate),
    inputs=inputs.random,
    shape_of=inputs.shape_of,
    reference=reference.attention,
    check=reference.check,
    fixtures=inputs.FIXTURES,
    lanes=dict(
        split=lanes.split,
        op=lanes.operator,
        gather=gather_floor(reference.rows_read, prepared=LOOKUPS),
        flashinfer=Lane(peers.flashinfer, prepared=LOOKUPS),
        torch=peers.stock_torch,
    ),
    hot=("q", "gate", *LOOKUPS),
    activations=("q",),
    constrained=("cache",),  # its last page need not be listed; equal weights find a dropped token
    bytes_read=reference.bytes_read,
    work=reference.work,
    on_device=True,
)
