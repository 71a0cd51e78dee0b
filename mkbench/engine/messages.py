"""What the worker tells the parent. Nothing here needs torch to unpickle."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mkbench.record.types import Health
from mkbench.spec.sweep import Sweep, Variant


@dataclass(frozen=True)
class Working:
    """Starts a step's deadline. If the worker dies or hangs now, `variant` is to blame."""

    doing: str
    variant: Variant | None = None
    patient: bool = False  # compiling and references may take longer than a launch


@dataclass(frozen=True)
class Reply:
    value: Any


@dataclass(frozen=True)
class Faulted:
    """The CUDA context is lost, and the worker is ending."""

    detail: str


@dataclass(frozen=True)
class Card:
    device: str  # "cuda" or "cpu"
    name: str  # the same in every process, however the devices are numbered there
    no_gpu: str | None = None  # why --device auto fell back to the CPU


@dataclass(frozen=True)
class Machine:
    gpu: dict[str, Any]
    versions: dict[str, Any]
    empty_kernel_us: dict[str, float]
    health: Health | None = None


@dataclass(frozen=True)
class Background:
    """The cell that owns the GPU in `overlap`."""

    folder: Path
    sweep: Sweep  # of one shape and one variant
    cpu_lane: str | None  # to stand in for it on the CPU


@dataclass(frozen=True)
class Finding:
    """One line of `mkbench doctor`."""

    subject: str
    good: bool
    detail: str
