"""A lane's answer: launches described as plain data."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from mkbench.spec.buffers import Out
from mkbench.spec.options import read_options
from mkbench.spec.work import as_count

Value = bool | int | float | str  # of a shape field or a knob
Extent = int | tuple[int, ...]
MAX_GRID_YZ = 65535


class Unsupported(Exception):
    """A lane cannot run this shape with these knobs. It says why, and never clamps."""


def dimensions(extent: Extent) -> tuple[int, int, int]:
    sizes = [*map(operator.index, extent if isinstance(extent, Sequence) else (extent,))]
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise ValueError(f"a grid, block or cluster is one to three positive sizes, not {extent}")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


@dataclass(frozen=True, eq=False)
class Launch:
    """One CUDA kernel launch. `source` is relative to the family's folder."""

    source: str
    kernel: str
    grid: Extent
    block: Extent
    args: Sequence[Any] = ()
    _: KW_ONLY
    shared_bytes: int = 0
    cluster: Extent = 1
    pdl: bool = False
    cooperative: bool = False
    defines: Mapping[str, Value] = field(default_factory=dict)
    includes: Sequence[str | Path] = ()  # more folders of headers, relative to the family's
    options: str | Sequence[str] = ()  # for the compiler
    symbols: Mapping[str, Any] = field(default_factory=dict)  # __constant__ and __device__ ones
    carveout: int | None = None  # percent of L1 to prefer as shared memory
    knobs: Mapping[str, Value] = field(default_factory=dict)  # as resolved, for the record
    units: int | None = None  # pieces of work, where they are not the blocks
    slots: int | None = None  # units in one wave, where the lane means less than full occupancy
    name: str | None = None  # these two are for `mkbench steps`
    bytes_read: int | None = None  # of its cold inputs, if not all

    def __post_init__(self) -> None:
        _normalise(self, "defines", "knobs")
        _normalise_build(self)
        if not isinstance(self.symbols, Mapping):
            raise TypeError(f"symbols must be a dict, not {type(self.symbols).__name__}")
        for name in self.symbols:
            if not all(part.isidentifier() for part in str(name).split("::")):
                raise ValueError(f"a symbol has a C++ name, such as ns::table, not {name!r}")
        dimensions(self.block)
        if max(dimensions(self.grid)[1:]) > MAX_GRID_YZ:
            raise ValueError(f"a grid is at most {MAX_GRID_YZ} in y and z, not {self.grid}")
        sizes = zip(dimensions(self.grid), dimensions(self.cluster), strict=True)
        if any(blocks % cluster for blocks, cluster in sizes):
            raise ValueError(f"grid {self.grid} is not a multiple of cluster {self.cluster}")

    @property
    def blocks(self) -> int:
        return math.prod(dimensions(self.grid))

    @property
    def threads(self) -> int:
        return math.prod(dimensions(self.block))


@dataclass(frozen=True, eq=False)
class HostCall:
    """A call of a host function in a .cu file, which sets up and launches its own kernels."""

    source: str
    function: str
    args: Sequence[Any] = ()
    _: KW_ONLY
    defines: Mapping[str, Value] = field(default_factory=dict)
    includes: Sequence[str | Path] = ()
    options: str | Sequence[str] = ()
    knobs: Mapping[str, Value] = field(default_factory=dict)
    capturable: bool = True  # whether a CUDA graph may be tried
    name: str | None = None
    bytes_read: int | None = None

    def __post_init__(self) -> None:
        _normalise(self, "defines", "knobs")
        _normalise_build(self)


@dataclass(frozen=True)
class Extension:
    """A function of a torch extension, for a Call. It is built when it is first needed."""

    sources: str | Sequence[str]
    function: str
    _: KW_ONLY
    includes: Sequence[str | Path] = ()
    options: str | Sequence[str] = ()  # for nvcc, but -D and -I are for the host compiler too

    def __post_init__(self) -> None:
        given = [self.sources] if isinstance(self.sources, str | Path) else self.sources
        object.__setattr__(self, "sources", tuple(map(str, given)))
        if not self.sources:
            raise ValueError("an Extension needs at least one source")
        _normalise_build(self)

    @property
    def needs_gpu(self) -> bool:
        return any(each.endswith(".cu") for each in self.sources)


@dataclass(frozen=True, eq=False)
class Call:
    """Any callable that works on the current stream. Its tensors go through `args`."""

    function: Callable[..., object] | Extension
    args: Sequence[Any] = ()
    _: KW_ONLY
    needs_gpu: bool = False  # mark it "not run" under --device cpu
    knobs: Mapping[str, Value] = field(default_factory=dict)
    # For a function with no `out=`: what it returns is these outputs, and no copy is timed.
    returns: Out | Sequence[Out] = ()
    capturable: bool = True  # whether a CUDA graph may be tried
    name: str | None = None
    bytes_read: int | None = None

    def __post_init__(self) -> None:
        _normalise(self, "knobs")
        if not all(isinstance(each, Out) for each in self.returned):
            raise TypeError("`returns` is an Out, or a tuple of them")
        if isinstance(self.function, Extension) and self.function.needs_gpu:
            object.__setattr__(self, "needs_gpu", True)

    @property
    def returned(self) -> tuple[Out, ...]:
        return tuple(self.returns) if isinstance(self.returns, Sequence) else (self.returns,)


def _normalise_build(built: Launch | HostCall | Extension) -> None:
    one = isinstance(built.includes, str | Path)
    object.__setattr__(built, "includes", (built.includes,) if one else tuple(built.includes))
    object.__setattr__(built, "options", read_options(built.options))


def _normalise(step: Launch | HostCall | Call, *mappings: str) -> None:
    """Turns numpy's and torch's numbers into Python's, and refuses what a record cannot hold."""
    object.__setattr__(step, "args", tuple(step.args))
    if not isinstance(step.name, str | None):
        raise TypeError(f"a step's name is a string, not {type(step.name).__name__}")
    if step.bytes_read is not None:
        object.__setattr__(step, "bytes_read", as_count(step.bytes_read, "bytes"))
    for name in mappings:
        if not isinstance(given := getattr(step, name), Mapping):
            raise TypeError(f"{name} must be a dict, not {type(given).__name__}")
        plain = {str(k): v.item() if hasattr(v, "item") else v for k, v in given.items()}
        for key, value in plain.items():
            finite = not isinstance(value, float) or math.isfinite(value)
            if not (isinstance(value, Value) and finite):
                raise TypeError(f"{name}[{key!r}] must be a number, a boolean or a string")
        object.__setattr__(step, name, plain)


Step = Launch | HostCall | Call
