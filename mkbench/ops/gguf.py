"""The operators on GGUF weights: the dense GEMM, and the routed one."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from mkbench.errors import BadArgument, unknown
from mkbench.formats.gguf_blocks import FORMATS, dequantise
from mkbench.ops import planning
from mkbench.ops.library import define, product, unpacked_once
from mkbench.ops.served import Served, like, shipped
from mkbench.spec.family import Named, call_with
from mkbench.spec.gpu import Gpu
from mkbench.spec.operands import kind_of, sizes_of

WEIGHTS = shipped("gguf_gemm.weights")
unpack = shipped("gguf_gemm.unpacking").unpack
_ROUTED = shipped("gguf_moe.reference")
_MOST_ELEMENTS = shipped("gguf_gemm.fixtures").MAX_ELEMENTS


def blocks_of(tensor: Any, type: str | None, axes: int) -> Tensor:
    """Gives a GGUF tensor's blocks as uint8 [..., blocks, bytes], with so many axes before those.

    It is a tensor of the gguf package's reader, or its bytes: in blocks, or in rows with a `type`.
    """
    if hasattr(tensor, "tensor_type"):
        tensor, type = tensor.data, tensor.tensor_type
    if type is not None and (type := str(getattr(type, "name", type)).upper()) not in FORMATS:
        advice = "dequantise any other with the gguf package, and use from_float"
        raise BadArgument(f"{unknown('GGUF type', type, FORMATS)}; {advice}")
    stored = torch.tensor(tensor) if hasattr(tensor, "__array_interface__") else tensor
    if isinstance(stored, Tensor) and stored.dtype == torch.uint8 and stored.numel():
        size = FORMATS[type].block_bytes if type else stored.shape[-1]
        if type and stored.dim() == axes + 1 and stored.shape[-1] % size == 0:
            stored = stored.unflatten(-1, (-1, size))
        known = [each.block_bytes for each in FORMATS.values()]
        if stored.dim() == axes + 2 and stored.shape[-1] == size and size in known:
            return stored
    outer = ", ".join(("experts", "n")[-axes:])
    raise BadArgument(
        f"GGUF weights are uint8 [{outer}, blocks, bytes] of {type or ', '.join(FORMATS)}, or "
        f"[{outer}, bytes] with `type`, and not {kind_of(stored)}"
    )


def require_fit(n: int, k: int, experts: int = 1) -> None:
    try:
        planning.validate(MOE.loaded, dict(m=1, n=n, k=k, experts=experts, top=1))
    except ValueError as error:
        raise BadArgument(f"these GGUF weights are too large: {error}") from None


def pack(blocks: Tensor, up: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
    """Gives the chunks, and the grid of a format that has one."""
    return WEIGHTS.chunks.__wrapped__(blocks, up), WEIGHTS.grid_for.__wrapped__(blocks)


def _inputs(
    x: Tensor,
    ids: Tensor | None,
    chunks: Tensor,
    grid: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    format: str,
    n: int,
    k: int,
    swiglu: bool,
) -> Named:
    if format not in FORMATS:
        raise ValueError(unknown("GGUF type", format, FORMATS))
    own, experts = FORMATS[format], () if ids is None else chunks.shape[:1]
    tiles, strips = -(-k // WEIGHTS.TILE_K), -(-n * (1 + swiglu) // WEIGHTS.STRIP_ROWS)
    sizes = (*(experts or (1,)), tiles, strips, WEIGHTS.chunk_bytes(format))
    sizes_of("chunks", chunks, torch.uint8, *sizes)
    if grid is not None or format == "IQ2_S":
        sizes_of("grid", grid, torch.uint8, 1024, 4)
    w = like(torch.uint8, *experts, n, k // own.block, own.block_bytes)
    named = dict(x=x, ids=ids, w=w, up=w if swiglu else None, bias=bias, residual=residual)
    named = {name: each for name, each in named.items() if each is not None}
    shipped("gguf_gemm.fixtures" if ids is None else "gguf_moe.fixtures").shape_of(**named)
    return named | dict(packed=chunks, grid=grid)


def _quicker_lane(gpu: Gpu, inputs: Named) -> str | None:
    layer = call_with(shipped("gguf_gemm.layer").Layer, inputs)
    return "decode" if shipped("gguf_gemm.decode").beats_staging(gpu, layer) else None


_NAMES = ("x", "ids", "chunks", "grid", "bias", "residual")
DENSE = Served("gguf_gemm", "gguf_gemm", _NAMES, _inputs, quicker_lane=_quicker_lane)
MOE = Served("routed_gemm", "gguf_moe", _NAMES, _inputs)


def _dense_on_gpu(x: Tensor, *args: Any) -> Tensor:
    chunks, grid, bias, residual, format, n, k, swiglu = args
    m, most = x.size(0) if x.ndim == 2 else 1, _MOST_ELEMENTS // max(n, k, 1)
    if 0 < m <= most:
        return DENSE((x, None, chunks, grid, bias, residual), format, n, k, swiglu)[0]  # type: ignore[no-any-return]
    y = _fake(x, None, *args)
    for first in range(0, m, most):
        rows = slice(first, first + most)
        own = None if residual is None else residual[rows]
        y[rows] = _dense_on_gpu(x[rows], chunks, grid, bias, own, *args[4:])
    return y


def _routed_on_gpu(x: Tensor, ids: Tensor, *args: Any) -> Tensor:
    return MOE((x, ids, *args[:4]), *args[4:])[0] if ids.numel() else _fake(x, ids, *args)


def _on_cpu(x: Tensor, ids: Tensor | None, *args: Any) -> Tensor:
    y = _fake(x, ids, *args).zero_()
    chunks, _, bias, residual, format, n, k, swiglu = args
    blocks_in = partial(unpack, name=format, rows=n * (1 + swiglu), k=k)

    def multiply(x: Tensor, weights: Tensor, *addends: Tensor | None) -> Tensor:
        sums = product(x, weights)
        sums = silu(sums[:, 0::2]) * sums[:, 1::2] if swiglu else sums
        return next((sums + each for each in addends if each is not None), sums)

    if ids is None:
        weights = unpacked_once(chunks, lambda: dequantise(blocks_in(chunks)[0]), *args[4:])
        return y.copy_(multiply(x, weights, bias, residual))
    for expert, slots in _ROUTED.slots_by_expert(ids, len(chunks)):
        y.flatten(0, 1)[slots] = multiply(
            x.flatten(0, -2)[_ROUTED.rows_of(slots, x, ids)],
            dequantise(blocks_in(chunks[expert : expert + 1])[0]),
            None if bias is None else bias[expert],
            None if residual is None else residual.flatten(0, 1)[slots],
        )
    return y


def _fake(x: Tensor, ids: Tensor | None, *args: Any) -> Tensor:
    (DENSE if ids is None else MOE).checked((x, ids, *args[:4]), *args[4:])
    return x.new_empty(*(x.shape[:1] if ids is None else ids.shape), args[5])


_LAYER = (
    "Tensor chunks, Tensor? grid, Tensor? bias, Tensor? residual, "
    "str format, int n, int k, bool swiglu"
)
gguf_gemm = define(
    f"gguf_gemm(Tensor x, {_LAYER}) -> Tensor",
    cuda=_dense_on_gpu,
    cpu=lambda x, *args: _on_cpu(x, None, *args),
    fake=lambda x, *args: _fake(x, None, *args),
)
routed_gemm = define(
    f"routed_gemm(Tensor x, Tensor ids, {_LAYER}) -> Tensor",
    cuda=_routed_on_gpu,
    cpu=_on_cpu,
    fake=_fake,
)
