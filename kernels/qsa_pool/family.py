"""Pools each finished block of four raw keys into the indexer's paged cache."""

from mkbench import Family
from mkbench.spec.fields import of_fields

from . import inputs, lanes, reference

FAMILY = Family(
    shapes=[dict(rows=7)],
    validate=of_fields(inputs.Shape, inputs.validate),
    inputs=inputs.random,
    shape_of=inputs.shape_of,
    reference=reference.pooled_keys,
    check=reference.check,
    fixtures=inputs.FIXTURES,
    lanes=dict(warp=lanes.warp, op=lanes.operator, torch=lanes.stock_torch),
    hot=("raw", "table", "requests", "lengths"),
    activations=("raw",),
    constrained=("pooled", "cos_sin"),
    bytes_read=reference.bytes_read,
    bytes_written=reference.bytes_written,
    on_device=True,
)
