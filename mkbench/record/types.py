"""The lines of a record. docs/records.md describes every field."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from mkbench.spec.steps import Value
from mkbench.spec.sweep import Shape, ShapeKey, Sweep, Variant, shape_key

SCHEMA = 1
FAILURES = ("wrong", "error", "fault", "timeout")
STATUSES = ("ok", "unsupported", "not_run", *FAILURES)

CellKey = tuple[ShapeKey, Variant, str | None]


@dataclass(frozen=True, kw_only=True)
class Run:
    started: str = ""
    command: str = "sweep"
    device: str = "cuda"
    sweep: Sweep
    gpu: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, Any] = field(default_factory=dict)
    git: dict[str, Any] = field(default_factory=dict)
    empty_kernel_us: dict[str, float] = field(default_factory=dict)  # by regime
    lane_notes: dict[str, str] = field(default_factory=dict)
    missing_shards: list[int] = field(default_factory=list)  # of a merged record

    @property
    def model(self) -> str:
        """Only times from one model of GPU can be compared."""
        return "CPU" if self.device == "cpu" else str(self.gpu.get("name") or "an unknown GPU")


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a line is about."""

    family: str
    shape: Shape
    lane: str
    knobs: dict[str, Value] = field(default_factory=dict)
    regime: str | None = None  # None in a run that only checks

    @property
    def variant(self) -> Variant:
        return Variant(self.lane, self.knobs)

    @property
    def key(self) -> CellKey:
        return shape_key(self.shape), self.variant, self.regime


@dataclass(frozen=True, kw_only=True)
class Cell(Subject):
    status: str
    detail: str | None = None
    launches: list[dict[str, Any]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)  # those that it passed
    cold_bytes: int | None = None
    samples_us: list[float] = field(default_factory=list)

    @property
    def median_us(self) -> float | None:
        return statistics.median(self.samples_us) if self.samples_us else None

    @property
    def resolved_knobs(self) -> dict[str, Value]:
        """The knobs with `auto` replaced by what the lane picked."""
        picked = {k: v for launch in self.launches for k, v in launch.get("knobs", {}).items()}
        return self.knobs | picked


@dataclass(frozen=True, kw_only=True)
class StampReading(Subject):
    """One stamped kernel of one cell. It is kept apart from cells so that no verdict can use it."""

    kernel: str
    launches: int
    tick_ns: int
    plain_us: float  # the cell's time without stamps, and with them
    stamped_us: float
    medians_us: dict[str, float | None]
    marks_us: dict[str, float]  # when the median unit reaches each mark, from the launch's start
    blocks_per_sm: float  # on the fullest SM
    timeline: list[dict[str, int]]  # the launch of median span: each unit's block, SM and marks


@dataclass(frozen=True)
class Record:
    run: Run
    cells: tuple[Cell, ...]
    stamps: tuple[StampReading, ...] = ()
    complete: bool = True
