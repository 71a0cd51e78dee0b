"""The shape fields, their inputs, and the fixture."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from mkbench import Fixture
from mkbench.formats.chunks import BLOCK_K
from mkbench.formats.nvfp4 import GROUP
from mkbench.spec.family import Named
from mkbench.spec.fields import of_fields, require_within
from mkbench.spec.operands import sizes_of

from ..sparse_attention.paging import HeadSize, in_turn, require_head_size, shuffled_table
from ..w4a8.fixtures import MAX_ELEMENTS
from ..w4a8.rule import MAX_M
from .model import MATRICES

MAX_CONTEXT, MAX_LAYERS, MAX_HEADS, MAX_PAGE = 1 << 17, 256, 256, 1024
MAX_BYTES = 1 << 37  # of the weights, and of the cache
ROPE_BASE, EPS = 500_000.0, 1e-5
E4M3 = torch.float8_e4m3fn
SCALE_BITS = (0x70, 0x7F)  # of the e4m3 scales from 128 to 448
WEIGHT_RMS = 840  # of any code times one of those scales


@dataclass(frozen=True)
class Shape:
    """The defaults are the sizes of an 8B model."""

    batch: int
    context: int
    layers: int = 32
    hidden: int = 4096
    heads: int = 32
    kv_heads: int = 8
    head_size: HeadSize = 128
    mlp: int = 14336
    vocab: int = 128256
    page: int = 64
    quantised: bool = True

    @property
    def matrices(self) -> dict[str, tuple[int, int, int]]:
        """Give each stack's layers, n and k."""
        projected = (self.heads + 2 * self.kv_heads) * self.head_size
        return dict(
            qkv=(self.layers, projected, self.hidden),
            o=(self.layers, self.hidden, self.heads * self.head_size),
            gate_up=(self.layers, 2 * self.mlp, self.hidden),
            down=(self.layers, self.hidden, self.mlp),
            head=(1, self.vocab, self.hidden),
        )

    @property
    def width(self) -> int:
        return math.ceil(self.context / self.page)

    @property
    def cache(self) -> tuple[int, ...]:
        """It has one page that no row owns."""
        pages = self.batch * self.width + 1
        return self.layers, pages, self.kv_heads, self.page, 2 * self.head_size


def validate(shape: Shape) -> None:
    sizes = dict.fromkeys(("hidden", "mlp", "vocab"), (1, MAX_ELEMENTS // MAX_M))
    heads = dict.fromkeys(("heads", "kv_heads"), (1, MAX_HEADS))
    require_within(shape, batch=(1, MAX_M), context=(1, MAX_CONTEXT), page=(1, MAX_PAGE))
    require_within(shape, layers=(1, MAX_LAYERS), **sizes, **heads)
    require_head_size(shape.head_size)
    if shape.heads % shape.kv_heads:
        raise ValueError("heads must be a multiple of kv_heads")
    if any(k % BLOCK_K for _, _, k in shape.matrices.values()):
        raise ValueError(f"hidden, mlp and heads x head_size must be multiples of {BLOCK_K}")
    if any(n * k > MAX_ELEMENTS for _, n, k in shape.matrices.values()):
        raise ValueError("a matrix is over the limit of 2^30 elements")
    weights = sum(map(math.prod, shape.matrices.values())) * (9 / 16 if shape.quantised else 2)
    if max(weights, 2 * math.prod(shape.cache)) > MAX_BYTES:
        raise ValueError(f"the weights and the cache may each have {MAX_BYTES >> 30} GiB")


def shape_of(
    tokens: Tensor,
    lengths: Tensor,
    table: Tensor,
    cache: Tensor,
    embedding: Tensor,
    gains: Tensor,
    cos_sin: Tensor,
    eps: float,
    **weights: Any,
) -> Named:
    if absent := [name for name in MATRICES if weights.get(name) is None]:
        raise ValueError(f"there is no input {absent[0]}")
    quantised = getattr(weights["qkv"], "dtype", None) == torch.uint8
    floats = (torch.bfloat16,) if quantised else (torch.bfloat16, torch.float32)
    (batch,) = sizes_of("tokens", tokens, torch.int32, "batch")
    sizes_of("lengths", lengths, torch.int32, batch)
    _, width = sizes_of("table", table, torch.int32, batch, "pages of a row")
    axes = ("layers", "pages", "KV heads", "page", "2 x head size")
    layers, pages, kv_heads, page, both = sizes_of("cache", cache, floats, *axes)
    if not (pages and both) or both % 2:
        raise ValueError(
            f"cache must have a page of keys and values, not the sizes {[*cache.shape]}"
        )
    vocab, hidden = sizes_of("embedding", embedding, cache.dtype, "vocabulary", "hidden")
    sizes_of("gains", gains, cache.dtype, 2 * layers + 1, hidden)
    positions, size = sizes_of("cos_sin", cos_sin, torch.float32, "positions", both // 2)
    kind = torch.uint8 if quantised else cache.dtype
    rows = {m: sizes_of(m, weights[m], kind, "layers", "n", "k")[1] for m in ("qkv", "gate_up")}
    heads = dict(heads=rows["qkv"] // size - 2 * kv_heads, kv_heads=kv_heads, head_size=size)
    sizes: Named = dict(layers=layers, hidden=hidden, mlp=rows["gate_up"] // 2, vocab=vocab)
    sizes |= dict(heads, page=page, quantised=quantised)
    shape = Shape(batch, min(positions, width * page), **sizes)
    for name, (count, n, k) in shape.matrices.items():
        sizes_of(name, weights[name], kind, count, n, k // 2 if quantised else k)
        if quantised:
            sizes_of(f"{name}_scales", weights.get(f"{name}_scales"), E4M3, count, n, k // GROUP)
            sizes_of(f"{name}_alphas", weights.get(f"{name}_alphas"), torch.float32, count)
    return asdict(shape)


def angles_for(positions: int, head_size: int) -> Tensor:
    turns = ROPE_BASE ** -(torch.arange(0, head_size, 2, dtype=torch.float64) / head_size)
    angles = torch.arange(positions)[:, None] * turns
    return torch.cat([angles.cos(), angles.sin()], 1).float()


def _stack(name: str, layers: int, n: int, k: int, quantised: bool) -> Named:
    """Every product is about as large as its operand. No two layers are alike."""
    factors = (0.75 + torch.rand(layers) / 2) / math.sqrt(k)
    if not quantised:
        weights = torch.randn(layers, n, k, dtype=torch.bfloat16)
        absent = dict.fromkeys((f"{name}_scales", f"{name}_alphas"))
        return {name: weights.mul_(factors[:, None, None]), **absent}
    return {
        name: torch.randint(0, 256, (layers, n, k // 2), dtype=torch.uint8),
        f"{name}_scales": torch.randint(
            *SCALE_BITS, (layers, n, k // GROUP), dtype=torch.uint8
        ).view(E4M3),
        f"{name}_alphas": factors / WEIGHT_RMS,
    }


def next_rows(table: Tensor, cache: Tensor, embedding: Tensor) -> Named:
    return dict(
        tokens=torch.randint(0, len(embedding), (len(table),), dtype=torch.int32),
        table=shuffled_table(len(table), table.shape[1], cache.shape[1]),
    )


def _drawn(shape: Shape) -> Named:
    inputs: Named = dict(
        lengths=torch.full((shape.batch,), shape.context, dtype=torch.int32),
        cache=torch.randn(shape.cache, dtype=torch.bfloat16),
        embedding=torch.randn(shape.vocab, shape.hidden, dtype=torch.bfloat16),
        gains=(torch.randn(2 * shape.layers + 1, shape.hidden) / 4).exp().bfloat16(),
        cos_sin=angles_for(shape.context, shape.head_size),
        eps=EPS,
    )
    for name, sizes in shape.matrices.items():
        inputs |= _stack(name, *sizes, shape.quantised)
    table = torch.empty(shape.batch, shape.width)
    return next_rows(table, inputs["cache"], inputs["embedding"]) | inputs


def _ragged(shape: Shape) -> Named:
    """In a short row the newest token counts for much. What no row has written yet is NaN.

    Row 3 has no length, row 5 too much, row 6 no page for its token, and row 7 no such token.
    """
    inputs, context, page = _drawn(shape), shape.context, shape.page
    short = (min(context, each) for each in (page + 1, 1, context, 0, page))
    lengths = in_turn(shape.batch, *short, context + 1, 1, min(context, 2), context - 1)
    tokens = torch.arange(shape.width * page)
    rows, unwritten = (tokens >= lengths[:, None] - 1).nonzero(as_tuple=True)
    inputs["cache"][:, inputs["table"][rows, unwritten // page], :, unwritten % page] = math.nan
    inputs["table"][6::9, 0], inputs["tokens"][7::9] = shape.cache[1], shape.vocab
    return inputs | dict(lengths=lengths)


random = of_fields(Shape, _drawn)
FIXTURES = {"rows of other lengths": Fixture(of_fields(Shape, _ragged))}
