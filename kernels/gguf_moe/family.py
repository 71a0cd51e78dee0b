"""Routed prefill GEMM: each token times its experts' GGUF weights."""

from functools import partial

import torch
from torch import Tensor

from mkbench import Family, Fixture, Lane, Work

from ..gguf_gemm.lanes import operator, staged
from ..gguf_gemm.reference import exactly, within_bound, within_f16_bound
from . import fixtures, lanes, peers, reference


def work(n: int, k: int, experts: int, ids: Tensor, up: Tensor | None = None) -> Work:
    """Count the products of the slots that have an expert."""
    slots = ((ids >= 0) & (ids < experts)).sum().item()
    return Work(2 * slots * n * k * (1 if up is None else 2), "fp16")


FAMILY = Family(
    shapes=[dict(m=64, n=640, k=2560, format="IQ4_XS", epilogue="swiglu", experts=16, top=4)],
    validate=fixtures.validate,
    inputs=fixtures.random,
    shape_of=fixtures.shape_of,
    reference=reference.product,
    check=within_bound,
    fixtures={
        "exact sums": Fixture(fixtures.exact_sums, exactly),
        "odd routes": Fixture(fixtures.odd_routes),
    },
    lanes=dict(
        **staged(lanes.routed),
        op=operator,
        loop=Lane(
            partial(peers.loop_in_type, torch.float16),
            check=within_f16_bound,
            prepared=("x", "ids"),
        ),
        torch=Lane(partial(peers.loop_in_type, torch.float32), prepared=("ids",)),
    ),
    hot=("x", "ids"),
    redraw=fixtures.shuffled_tokens,
    bytes_read=reference.bytes_read,
    activations=("x",),
    low_precision=("y",),
    work=work,
    on_device=True,
)
