"""The lines of a record. docs/records.md describes every field."""

from dataclasses import dataclass, field
from typing import Any

from mkbench.spec.steps import Value
from mkbench.spec.sweep import Shape, Sweep, Variant

SCHEMA = 1
FAILURES = ("wrong", "error", "fault", "timeout")
STATUSES = ("ok", "unsupported", "not_run", *FAILURES)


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


@dataclass(frozen=True, kw_only=True)
class Cell(Subject):
    status: str
    detail: str | None = None
    launches: list[dict[str, Any]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)  # those that it passed
    cold_bytes: int | None = None
    samples_us: list[float] = field(default_factory=list)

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
