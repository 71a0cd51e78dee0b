"""The operators on NVFP4 weights: the W4A8 GEMM, and the GEMV."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import silu

from mkbench.errors import BadArgument
from mkbench.formats.chunks import BLOCK_K, CHUNK_BYTES, STRIP_COLUMNS, ceil_div, unpack_chunks
from mkbench.formats.nvfp4 import GROUP, dequantise
from mkbench.formats.products import Operand
from mkbench.ops.library import define, product, unpacked_once
from mkbench.ops.served import Served, like, shipped
from mkbench.runtime.relaunch import Late
from mkbench.spec.family import Named
from mkbench.spec.operands import sizes_of

E4M3 = torch.float8_e4m3fn
DECODE_ROWS = shipped("w4a8.rule").MAX_M
MOST_DECODE_PASSES = 3  # over the weights, beyond which expanding them for cuBLAS is quicker
_MOST_ELEMENTS = shipped("w4a8.fixtures").MAX_ELEMENTS
_EXPANDED_TO_WEIGHT = shipped("w4a8.lanes").EXPANDED_TO_WEIGHT
_quantise_activations = shipped("w4a8.reference").quantise_activations


def _gemm_inputs(x: Tensor, chunks: Tensor, n: int) -> Named:
    strips = ceil_div(n, STRIP_COLUMNS)
    _, blocks, _ = sizes_of("chunks", chunks, torch.uint8, strips, "k / 128", CHUNK_BYTES)
    _, k = sizes_of("x", x, torch.bfloat16, "m", blocks * BLOCK_K)
    plain = dict(codes=like(torch.uint8, n, k // 2), scales=like(E4M3, n, k // GROUP))
    return dict(x=x, **plain, alpha=Late(1), packed=chunks)


DECODE = Served("w4a8_gemm", "w4a8", ("x", "chunks"), _gemm_inputs)
_EXPAND = Served("w4a8_gemm", "w4a8", ("x", "chunks"), _gemm_inputs, shipped("w4a8.lanes").expanded)


def _gemm_on_gpu(x: Tensor, chunks: Tensor, alpha: float, n: int) -> Tensor:
    m = x.shape[0] if x.dim() == 2 else 1
    if 0 < m <= DECODE_ROWS:
        return DECODE((x, chunks), n, late=alpha)[0]  # type: ignore[no-any-return]
    y = _gemm_fake(x, chunks, alpha, n)
    if m > DECODE_ROWS * MOST_DECODE_PASSES:
        rows = _MOST_ELEMENTS // max(n, x.shape[1])
        for own, own_y in zip(x.split(rows), y.split(rows), strict=True):
            rounded, weights = _EXPAND((own, chunks), n)
            with _sums_in_fp32():
                scale = alpha * _EXPANDED_TO_WEIGHT
                torch.addmm(own_y, rounded, weights[:n].T, beta=0, alpha=scale, out=own_y)
    elif m:
        torch.cat([DECODE((own, chunks), n, late=alpha)[0] for own in x.split(DECODE_ROWS)], out=y)
    return y


@contextmanager
def _sums_in_fp32() -> Iterator[None]:
    """By default torch lets cuBLAS add its split-K partial sums in bf16."""
    switches = torch.backends.cuda.matmul
    if not switches.allow_bf16_reduced_precision_reduction:
        yield
        return
    switches.allow_bf16_reduced_precision_reduction = False
    try:
        yield
    finally:
        switches.allow_bf16_reduced_precision_reduction = True


def _gemm_on_cpu(x: Tensor, chunks: Tensor, alpha: float, n: int) -> Tensor:
    return _gemm_fake(x, chunks, alpha, n).copy_(_sums_on_cpu(x, chunks, alpha, n))


def _sums_on_cpu(x: Tensor, chunks: Tensor, alpha: float, n: int) -> Tensor:
    weights = unpacked_once(chunks, lambda: dequantise(*unpack_chunks(chunks, n), x.dtype), n)
    rounded = _quantise_activations(x).masked_fill_(~x.isfinite(), math.nan)
    return product(rounded, weights) * alpha + 0.0


def _gemm_fake(x: Tensor, chunks: Tensor, alpha: float, n: int) -> Tensor:
    DECODE.checked((x, chunks), n)
    return x.new_empty(x.shape[0], n)


w4a8_gemm = define(
    "w4a8_gemm(Tensor x, Tensor chunks, float alpha, int n) -> Tensor",
    cuda=_gemm_on_gpu,
    cpu=_gemm_on_cpu,
    fake=_gemm_fake,
)


def _fused_inputs(x: Tensor, chunks: Tensor, residual: Tensor | None, n: int) -> Named:
    inputs = _gemm_inputs(x, chunks, n)
    if n % 2:
        raise ValueError(f"n must be even, not {n}")
    if residual is not None:
        sizes_of("residual", residual, torch.bfloat16, x.shape[0], n)
    return inputs | dict(residual=residual)


_FUSED = Served(
    "w4a8_fused",
    "w4a8",
    ("x", "chunks", "residual"),
    _fused_inputs,
    shipped("w4a8.fusions").operator,
)


def _fused_on_gpu(
    x: Tensor, chunks: Tensor, residual: Tensor | None, alpha: float, n: int
) -> Tensor:
    if x.dim() == 2 and 0 < len(x) <= DECODE_ROWS:
        return _FUSED((x, chunks, residual), n, late=alpha)[0]  # type: ignore[no-any-return]
    _FUSED.checked((x, chunks, residual), n)
    return finished(_gemm_on_gpu(x, chunks, alpha, n), residual).contiguous()


def _fused_on_cpu(
    x: Tensor, chunks: Tensor, residual: Tensor | None, alpha: float, n: int
) -> Tensor:
    y = _fused_fake(x, chunks, residual, alpha, n)
    return y.copy_(finished(_sums_on_cpu(x, chunks, alpha, n), residual))


def _fused_fake(x: Tensor, chunks: Tensor, residual: Tensor | None, alpha: float, n: int) -> Tensor:
    _FUSED.checked((x, chunks, residual), n)
    return x.new_empty(x.shape[0], n // 2 if residual is None else n)


def finished(y: Tensor, residual: Tensor | None) -> Tensor:
    """Adds the residual, or with none applies SwiGLU to columns that are gate and up in turn."""
    return silu(y[..., 0::2]) * y[..., 1::2] if residual is None else y + residual


w4a8_fused = define(
    "w4a8_fused(Tensor x, Tensor chunks, Tensor? residual, float alpha, int n) -> Tensor",
    cuda=_fused_on_gpu,
    cpu=_fused_on_cpu,
    fake=_fused_fake,
)


def _gemv_inputs(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> Named:
    inputs = dict(a=a, a_scales=a_scales, b=b, b_scales=b_scales)
    shipped("nvfp4_gemv.fixtures").shape_of(**inputs)
    return inputs


_GEMV = Served("gemv", "nvfp4_gemv", ("a", "a_scales", "b", "b_scales"), _gemv_inputs)


def _gemv_on_cpu(*tensors: Tensor) -> Tensor:
    _GEMV.shape(_GEMV.checked(tensors))
    a, b = (Operand(tensors[at], tensors[at + 1].view(E4M3)).values(torch.float32) for at in (0, 2))
    c = torch.bmm(a, b.mT, out=a.new_empty(*a.shape[:2], 1))
    return (c.squeeze(2) + 0.0).half()


def _gemv_fake(*tensors: Tensor) -> Tensor:
    _GEMV.checked(tensors)
    return tensors[0].new_empty(tensors[0].shape[:2], dtype=torch.float16)


_gemv = define(
    "gemv(Tensor a, Tensor a_scales, Tensor b, Tensor b_scales) -> Tensor",
    cuda=lambda *tensors: _GEMV(tensors)[0],
    cpu=_gemv_on_cpu,
    fake=_gemv_fake,
)


def gemv(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> Tensor:
    """Returns c[l, m] = A[l, m, k] . b[l, 1, k] in fp16, for operands as `to_nvfp4` gives them."""
    return _gemv(a, a_scales, b, b_scales)  # type: ignore[no-any-return]


def to_nvfp4(values: Tensor) -> tuple[Tensor, Tensor]:
    """Quantises floats [..., rows, k] to codes and blocked scales, with no scale for the tensor."""
    try:
        codes, scales = Operand.nearest(values.detach())
    except ValueError as error:
        raise BadArgument(f"to_nvfp4: {error}") from None
    return codes, scales
