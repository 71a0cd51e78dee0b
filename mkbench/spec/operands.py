"""Checks the type and the sizes of a caller's tensor, for a family's `shape_of`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


def sizes_of(
    name: str, tensor: Any, dtype: torch.dtype | tuple[torch.dtype, ...], *axes: int | str
) -> tuple[int, ...]:
    """Returns a tensor's sizes, or raises ValueError. An axis that is a name may have any size."""
    dtypes = dtype if isinstance(dtype, tuple) else (dtype,)
    if hasattr(tensor, "is_contiguous") and tensor.dtype in dtypes and tensor.dim() == len(axes):
        pairs = zip(axes, tensor.shape, strict=True)
        if all(isinstance(axis, str) or axis == size for axis, size in pairs):
            return tuple(tensor.shape)
    wanted = f"{' or '.join(map(type_name, dtypes))} [{', '.join(map(str, axes))}]"
    raise ValueError(f"{name} must be {wanted}, not {kind_of(tensor)}")


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def kind_of(value: Any) -> str:
    """Words a tensor's type and sizes, or any other value's type."""
    if not hasattr(value, "is_contiguous"):
        return type(value).__name__
    return f"{type_name(value.dtype)} {list(value.shape)}"
