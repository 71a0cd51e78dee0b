"""The buffers that a lane asks the harness for."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class _Buffer:
    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype

    def __post_init__(self) -> None:
        sizes = self.shape if isinstance(self.shape, Sequence) else (self.shape,)
        object.__setattr__(self, "shape", tuple(map(operator.index, sizes)))
        if any(size < 0 for size in self.shape):
            raise ValueError(f"buffer {self.name!r} has a negative size: {self.shape}")


@dataclass(frozen=True)
class Out(_Buffer):
    """An output. The harness poisons it before each checked launch, and hands it to the check."""

    _: KW_ONLY
    strides: tuple[int, ...] | None = None  # in elements; what lies between must not be written
    offset: int = 0  # of its first element, in a larger buffer

    def __post_init__(self) -> None:
        super().__post_init__()
        if operator.index(self.offset) < 0:
            raise ValueError(f"output {self.name!r} has a negative offset: {self.offset}")
        if self.strides is not None:
            object.__setattr__(self, "strides", tuple(map(operator.index, self.strides)))
            _require_apart(self.name, self.shape, self.strides)

    @classmethod
    def like(cls, name: str, view: torch.Tensor) -> Out:
        """Takes the shape, type, strides and offset of a tensor, which may be on `meta`."""
        offset = int(view.storage_offset())
        return cls(name, view.shape, view.dtype, strides=view.stride(), offset=offset)


@dataclass(frozen=True, eq=False)
class InOut:
    """A buffer that starts from a tensor's contents, and that the check is given as an output."""

    name: str
    tensor: torch.Tensor

    def __post_init__(self) -> None:
        if not hasattr(self.tensor, "data_ptr"):
            raise TypeError(f"InOut takes a name and a tensor, not {type(self.tensor).__name__}")
        _require_apart(self.name, self.shape, self.tensor.stride())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def dtype(self) -> torch.dtype:
        return self.tensor.dtype

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InOut) and self.name == other.name and self.tensor is other.tensor

    def __hash__(self) -> int:
        return hash((self.name, id(self.tensor)))


def _require_apart(name: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
    """Refuses strides with which two elements of an output may have one address."""
    if len(strides) != len(shape) or min(strides, default=0) < 0:
        raise ValueError(f"{name!r} needs {len(shape)} strides, none negative, not {strides}")
    reach = 0
    for stride, size in sorted(zip(strides, shape, strict=True)) if all(shape) else ():
        if size > 1 and stride <= reach:
            raise ValueError(f"the elements of {name!r} overlap: shape {shape}, strides {strides}")
        reach += stride * (size - 1)


@dataclass(frozen=True)
class Scratch(_Buffer):
    """Working memory, zeroed once. The kernel must leave it fit for the next launch."""

    _: KW_ONLY
    shared: bool = False  # the next launch may be of another shape
    temporary: bool = False  # it may hold anything at first, so an operator need not keep it

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shared and self.temporary:
            raise ValueError(f"scratch {self.name!r} is temporary, so it cannot be shared")


# The columns of a unit's row of stamps, in the order of kernels/include/mkbench/stamps.cuh.
STANDARD_MARKS = ("entry", "released", "first_record", "loop_done", "exit")
BLOCK_COLUMN, SM_COLUMN, STAMP_COLUMNS = 14, 15, 16


@dataclass(frozen=True)
class Stamps:
    """The argument for a kernel's `mkbench::Stamps` parameter."""

    units: int
    extra: tuple[str, ...] = ()  # names for the marks kExtra, kExtra + 1, ...

    def __post_init__(self) -> None:
        if len(self.marks) > BLOCK_COLUMN:
            raise ValueError(f"at most {BLOCK_COLUMN - len(STANDARD_MARKS)} extra marks fit")

    @property
    def marks(self) -> tuple[str, ...]:
        return (*STANDARD_MARKS, *self.extra)
