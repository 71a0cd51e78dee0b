"""Holds one GPU's kernels as columns. Times are whole nanoseconds, so their sums are exact."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
NEVER = -(1 << 63)


@dataclass(frozen=True)
class Config:
    grid: tuple[int, ...] | None
    block: tuple[int, ...] | None
    registers: int | None
    shared_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Kernels:
    """A row for each kernel, sorted by start time."""

    start: Ints
    end: Ints
    stream: Ints
    name: Ints  # an index into `names`
    config: Ints  # and into `configs`
    launched: Ints  # when the host launched it, or NEVER where the trace does not say
    names: list[str]
    configs: list[Config]

    def __len__(self) -> int:
        return len(self.start)

    def named(self, texts: tuple[str, ...]) -> NDArray[np.bool_]:
        """Mark the kernels that have one of these texts in their names."""
        return np.array([any(text in name for text in texts) for name in self.names])[self.name]


@dataclass(frozen=True)
class Trace:
    kernels: Kernels
    gpu: int
    gpus: list[int]  # all that ran a kernel
    host_markers: list[tuple[int, int]]  # the start and end of each profiler step, in order
    gpu_markers: list[tuple[int, int]]
    skipped: int  # kernel events with no usable time or stream
