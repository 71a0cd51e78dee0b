"""Checks a TensorMap against the hardware's limits, which needs no GPU, and encodes it."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import torch

from mkbench.spec.pointers import TensorMap

MAP_BYTES = 128
_MAX_RANK, _MAX_BOX, _GRAIN = 5, 256, 16  # addresses, strides and rows are multiples of the grain
_FLOATS = {
    torch.float16: "FLOAT16",
    torch.bfloat16: "BFLOAT16",
    torch.float32: "FLOAT32",
    torch.float64: "FLOAT64",
}
_SIGNED = {torch.int32: "INT32", torch.int64: "INT64"}


@dataclass(frozen=True)
class Tiling:
    """A TensorMap's sizes with the defaults filled in, the innermost first as the driver has it."""

    given: TensorMap
    dtype: torch.dtype
    shape: tuple[int, ...]
    stride_bytes: tuple[int, ...]  # of every axis but the innermost
    box: tuple[int, ...]
    element_strides: tuple[int, ...]


def tiling_of(given: TensorMap) -> Tiling:
    """Raises ValueError with the rule that the descriptor breaks."""
    buffer = getattr(given.buffer, "tensor", given.buffer)
    own = buffer.stride() if isinstance(buffer, torch.Tensor) else getattr(buffer, "strides", None)
    own = own or _dense(buffer.shape)
    dtype, shape = given.dtype or buffer.dtype, (*map(int, given.shape or buffer.shape),)
    strides = (*map(int, given.strides or (_dense(shape) if given.shape else own)),)
    box, steps = (*map(int, given.box),), (*(given.element_strides or [1] * len(shape)),)
    if not 1 <= len(shape) <= _MAX_RANK or {*map(len, (strides, box, steps))} != {len(shape)}:
        raise ValueError(f"its shape, strides and box need one rank of 1 to 5: {shape} and {box}")
    size, row = dtype.itemsize, box[-1] * dtype.itemsize
    first = (
        buffer.storage_offset()
        if isinstance(buffer, torch.Tensor)
        else getattr(buffer, "offset", 0)
    )
    rules = {
        f"its sizes must be positive: {shape}": min(shape) > 0,
        f"its last axis must have stride 1, not {strides[-1]}": strides[-1] == 1 or shape[-1] == 1,
        f"its strides must be multiples of 16 bytes: {strides} elements of {size}": not any(
            each * size % _GRAIN for each in strides[:-1]
        ),
        "its buffer must begin at a multiple of 16 bytes": not first
        * buffer.dtype.itemsize
        % _GRAIN,
        f"its box must be 1 to 256 in each axis, not {box}": 0 < min(box) <= max(box) <= _MAX_BOX,
        f"a row of its box must be a multiple of 16 bytes, not {row}": not row % _GRAIN,
        f"swizzle is 0, 32, 64 or 128, not {given.swizzle}": given.swizzle in (0, 32, 64, 128),
        f"a row of its box, of {row} bytes, exceeds its swizzle": row <= (given.swizzle or row),
        "l2_promotion is 0, 64, 128 or 256": given.l2_promotion in (0, 64, 128, 256),
        "its element strides must be 1 to 8": 0 < min(steps) <= max(steps) <= 8,
        "only floats of 16 bits or more can be filled with NaN": dtype in _FLOATS
        or not given.fill_nan,
        "it reaches past the end of its buffer": _reach(shape, strides) * size
        <= _reach(buffer.shape, own) * buffer.dtype.itemsize,
    }
    if broken := next((rule for rule, holds in rules.items() if not holds), None):
        raise ValueError(broken)
    outer = tuple(each * size for each in strides[-2::-1])
    return Tiling(given, dtype, shape[::-1], outer, box[::-1], steps[::-1])


def enumerations(tiling: Tiling) -> tuple[Any, Any, Any, Any]:
    """Gives the driver's names for its type, its swizzle, its L2 promotion and its fill."""
    from cuda.bindings import driver as cu

    def named(kind: Any, prefix: str, name: object) -> Any:
        return getattr(kind, f"CU_TENSOR_MAP_{prefix}_{name or 'NONE'}")

    given, dtype = tiling.given, tiling.dtype
    unsigned, promotion = f"UINT{8 * dtype.itemsize}", given.l2_promotion
    return (
        named(cu.CUtensorMapDataType, "DATA_TYPE", (_FLOATS | _SIGNED).get(dtype, unsigned)),
        named(cu.CUtensorMapSwizzle, "SWIZZLE", given.swizzle and f"{given.swizzle}B"),
        named(cu.CUtensorMapL2promotion, "L2_PROMOTION", promotion and f"L2_{promotion}B"),
        named(
            cu.CUtensorMapFloatOOBfill, "FLOAT_OOB_FILL", given.fill_nan and "NAN_REQUEST_ZERO_FMA"
        ),
    )


def encode(tiling: Tiling, address: int) -> bytes:
    from cuda.bindings import driver as cu

    from mkbench.runtime.driver import checked

    kind, *others = enumerations(tiling)
    made = cu.cuTensorMapEncodeTiled(
        kind,
        len(tiling.shape),
        address,
        [*map(cu.cuuint64_t, tiling.shape)],
        [*map(cu.cuuint64_t, tiling.stride_bytes or (0,))],
        [*map(cu.cuuint32_t, tiling.box)],
        [*map(cu.cuuint32_t, tiling.element_strides)],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        *others,
    )
    return ctypes.string_at(checked(made).getPtr(), MAP_BYTES)


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _reach(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
