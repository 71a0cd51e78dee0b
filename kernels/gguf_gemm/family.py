"""GGUF GEMM: fp32 activations times GGUF weights, staged as f16."""

from functools import partial

import torch

from mkbench import Family, Fixture, Lane, Work

from . import decode, fixtures, lanes, peers, reference, rule

FAMILY = Family(
    shapes=[
        dict(m=512, n=4096, k=4096, format="Q6_K", epilogue="none"),
        dict(m=130, n=257, k=1056, format="Q5_0", epilogue="swiglu"),
    ],
    validate=fixtures.validate,
    inputs=fixtures.random,
    shape_of=fixtures.shape_of,
    reference=reference.product,
    check=reference.within_bound,
    fixtures={
        "exact sums": Fixture(fixtures.exact_sums, reference.exactly),
        "single products": Fixture(fixtures.single_products),
    },
    lanes=dict(
        **lanes.staged(lanes.dense),
        op=lanes.operator,
        decode=decode.decode,
        ceiling=Lane(
            partial(peers.in_type, torch.float16), check=reference.within_f16_bound, prepared=("x",)
        ),
        torch=partial(peers.in_type, torch.float32),
    ),
    hot=("x",),
    activations=("x",),
    low_precision=("y",),
    work=lambda m, n, k, up=None: Work(2 * m * n * k * (1 if up is None else 2), "fp16"),
    on_device=True,
    cost_model=rule.MODEL,
)
