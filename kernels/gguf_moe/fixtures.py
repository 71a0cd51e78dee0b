"""Inputs for the routed product: those of the dense one, and a table of expert ids."""

from typing import Any, Literal

import torch
from torch import Tensor

from mkbench.formats.gguf_blocks import Name, format_of
from mkbench.spec.family import Named
from mkbench.spec.operands import sizes_of

from ..gguf_gemm import fixtures as dense
from ..gguf_gemm.fixtures import MAGNITUDE, MAX_ELEMENTS, Epilogue

Routing = Literal["even", "skewed", "one"]
Per = Literal["token", "slot"]
MAX_EXPERTS, MAX_SLOTS, MAX_WEIGHTS = 4096, 1 << 20, 1 << 32


def validate(
    m: int, n: int, k: int, epilogue: Epilogue, experts: int, top: int, magnitude: float
) -> None:
    dense.validate(m, n, k, epilogue, magnitude)
    if not 1 <= top <= experts <= MAX_EXPERTS:
        raise ValueError(f"top must be from 1 to experts, and experts at most {MAX_EXPERTS:,}")
    if m * top > MAX_SLOTS or m * max(top * n, top * k, experts) > MAX_ELEMENTS:
        raise ValueError("m x top may be at most 2^20; that times n or k, and m x experts, 2^30")
    if experts * n * k > MAX_WEIGHTS:
        raise ValueError("experts x n x k may be at most 2^32")


def shape_of(
    x: Tensor,
    ids: Tensor,
    w: Tensor,
    up: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> Named:
    experts, n, count, _ = sizes_of("w", w, torch.uint8, "experts", "n", "blocks", "bytes")
    m, top = sizes_of("ids", ids, torch.int32, "m", "top")
    x_per, rows = ("slot", (m, top)) if getattr(x, "ndim", 0) == 3 else ("token", (m,))
    *_, k = sizes_of("x", x, torch.float32, *rows, count * format_of(w).block)
    epilogue = dense.epilogue_of(w, (m, top), up, bias, residual)
    layer = dict(n=n, k=k, format=format_of(w).name, epilogue=epilogue)
    return dict(m=m, **layer, x_per=x_per, experts=experts, top=top)


def random(
    m: int,
    n: int,
    k: int,
    format: Name = "IQ4_XS",
    epilogue: Epilogue = "none",
    routing: Routing = "even",
    x_per: Per = "token",
    experts: int = 512,
    top: int = 10,
    magnitude: float = MAGNITUDE,
) -> Named:
    x = dense.activations((m, top) if x_per == "slot" else (m,), k, magnitude)
    layer = dense.layer((experts,), (m, top), n, k, format, epilogue, magnitude)
    return dict(x=x, ids=expert_ids(m, experts, top, routing)) | layer


def exact_sums(**shape: Any) -> Named:
    return dense.made_exact(random(**shape))


def odd_routes(**shape: Any) -> Named:
    """Make single products. Half the slots go to the last expert, and some have no valid id."""
    inputs = dense.with_one_hot(random(**shape))
    ids, experts = inputs["ids"].view(-1), len(inputs["w"])
    ids[::2], ids[3::10], ids[5::10] = experts - 1, -1, experts
    return inputs


def shuffled_tokens(x: Tensor, ids: Tensor) -> Named:
    """Reorder the tokens and negate x. Each expert keeps its load, and so the layer its time."""
    return dict(x=-x[torch.randperm(len(x))], ids=ids[torch.randperm(len(ids))])


def expert_ids(m: int, experts: int, top: int, routing: Routing) -> Tensor:
    """Under skewed routing, the i-th most popular expert is drawn in proportion to 1 / i."""
    if routing == "one":
        return torch.full((m, top), experts // 2, dtype=torch.int32)
    liking = 1 / (1 + torch.randperm(experts)) if routing == "skewed" else torch.ones(experts)
    return torch.multinomial(liking.expand(m, -1), top).int()
