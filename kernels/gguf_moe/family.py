"""Routed prefill GEMM: each token times its experts' GGUF weights."""

import torch

from mkbench import Family, Fixture

from ..gguf_gemm.reference import within_bound
from . import fixtures, lanes, peers, reference

FAMILY = Family(
    shapes=[dict(m=64, n=640, k=2560, format="IQ4_XS", epilogue="swiglu", experts=16, top=4)],
    validate=fixtures.validate,
    inputs=fixtures.random,
    reference=reference.product,
    check=within_bound,
    fixtures={"odd routes": Fixture(fixtures.odd_routes)},
    lanes=dict(
        rowscale=lanes.staged_by("rowscale"),
        prescale=lanes.staged_by("prescale"),
        raw=lanes.staged_by("raw"),
        loop=peers.loop_in_type(torch.float16),
        torch=peers.loop_in_type(torch.float32),
    ),
    hot=("x", "ids"),
    activations=("x",),
    on_device=True,
)
