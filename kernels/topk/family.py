"""Exact top-k of each row's valid columns, for sparse-attention decode."""

from mkbench import Family, Lane

from . import inputs, lanes, reference

FAMILY = Family(
    shapes=[
        dict(rows=6, n=16385),
        dict(rows=6, n=4000, k=2048, dtype="bf16", width=131072, next_n=2, compress_ratio=4),
        dict(rows=6, n=8192, k=512, dtype="fp16", next_n=3),
    ],
    validate=inputs.validate,
    inputs=inputs.random,
    shape_of=inputs.shape_of,
    reference=reference.top_k,
    check=reference.check,
    fixtures=inputs.FIXTURES,
    lanes=dict(
        sampled=Lane(lanes.sampled, deterministic=False),
        gvr=Lane(lanes.gvr, deterministic=False),
        op=Lane(lanes.operator, deterministic=False),
        torch=Lane(lanes.stock_torch, deterministic=False, prepared=("seq_lens",)),
    ),
    hot=("seq_lens", "hint"),
    redraw=inputs.other_hint,
    bytes_read=reference.bytes_read,
    constrained=("logits",),  # with no tolerance, sorted scores find a dropped tail
    on_device=True,
)
