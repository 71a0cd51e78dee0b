"""A decode step of query-sparse attention: pool, score, select and attend."""

from mkbench import Family, Lane
from mkbench.spec.fields import of_fields

from ..sparse_attention.reference import check as attention_check
from . import inputs, lanes, reference

LOOKUPS = ("table", "requests", "lengths")

FAMILY = Family(
    shapes=[dict(rows=2, context=3000)],
    validate=of_fields(inputs.Shape, inputs.validate),
    inputs=inputs.random,
    reference=reference.whole_path,
    check=reference.check,
    fixtures=inputs.FIXTURES,
    lanes=dict(
        chain=lanes.chain,
        op=lanes.operator,
        dense=Lane(lanes.dense, reference=reference.dense, check=attention_check, prepared=LOOKUPS),
        torch=lanes.stock_torch,
    ),
    hot=("q", "gate", "index_q", "raw", "index_table", *LOOKUPS),
    activations=("q",),
    # Each stage's own family probes its inputs for dropped tails.
    constrained=("cache", "pooled", "cos_sin", "raw", "weight", "index_q", "gate"),
    bytes_read=reference.bytes_read,
    bytes_written=reference.bytes_written,
    work=reference.work,
    on_device=True,
)
