"""Defines the lines of a record. docs/reference/records.md describes every field."""

import hashlib
import json
import statistics
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from mkbench.record.points import Point
from mkbench.record.traffic import READ_FLOOR, Count, Traffic
from mkbench.spec.steps import Value
from mkbench.spec.sweep import FLOOR, Shape, ShapeKey, Sweep, Variant, shape_key

SCHEMA = 1
FROM_PYTHON, FROM_PYTEST = "a call in Python", "a run of pytest"  # origins that are no folder
FAILURES = ("wrong", "error", "fault", "timeout")
STATUSES = ("ok", "unsupported", "not_run", *FAILURES)

Time = Annotated[float, Meta(ge=1e-9, le=1e15)]  # in microseconds
Samples = list[Time]
CellKey = tuple[ShapeKey, Variant, str | None]


@dataclass(frozen=True, kw_only=True)
class Health:
    """Holds what NVML said of the card over a stretch of time. Any field may be empty."""

    sm_mhz: list[int] = field(default_factory=list)  # the lowest and the highest
    memory_mhz: list[int] = field(default_factory=list)
    throttles: list[str] = field(default_factory=list)
    other_processes: int | None = None  # the most at one time
    busy_neighbours: int | None = None
    repeated_rounds: int = 0
    unlisted_mib: int | None = None  # the most memory in use that no listed process held
    unknown: list[str] = field(default_factory=list)  # what NVML could not tell of other users


@dataclass(frozen=True, kw_only=True)
class Kind:
    """What the records of one command hold. The defaults are for a command that only checks."""

    timed: bool = False  # each cell has samples in each regime, and a GPU's run has the floor
    one_regime: bool = False  # its readings were taken in the sweep's first regime
    in_turn: bool = False  # a variant runs all the shapes in turn, as one piece of work
    needs_every_cell: bool = False  # a cell that did not run leaves the record not judged
    passed: str = ""  # what a PASS says after "N cells right", where readings are not judged
    of_problems: bool = False  # each of its shapes is a whole problem, with shapes of its own
    words: tuple[str, ...] = ()  # how the command is typed, if not by its name


KINDS = {
    "sweep": Kind(timed=True),
    "search": Kind(timed=True),
    "stamps": Kind(
        one_regime=True, needs_every_cell=True, passed=" and stamped; stamped times are not judged"
    ),
    "steps": Kind(
        needs_every_cell=True, passed=" and timed step by step; those times are not judged"
    ),
    "profile": Kind(passed=" and profiled; profiled times are not judged"),
    "overlap": Kind(
        in_turn=True, passed=", alone and beside the background; exposed times are not judged"
    ),
    "suite": Kind(of_problems=True),
    "magnitudes": Kind(words=("exact", "--magnitudes")),
}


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
    target: str = ""  # as typed
    origin: str = ""  # where the family came from, in words
    timeout_s: float | None = None  # if not the default
    code: dict[str, str] = field(default_factory=dict)  # hashes of all that the run depends on
    card: str | None = None  # a hash that tells this card from others of its model
    data: dict[str, dict[str, Any]] = field(default_factory=dict)  # inputs from files, by name
    health: Health | None = None  # as the run began
    calibration: bool = False
    floor: str = READ_FLOOR  # what the lane of that name does

    @property
    def model(self) -> str:
        """Name the model of GPU. Only times from one model can be compared."""
        return "CPU" if self.device == "cpu" else str(self.gpu.get("name") or "an unknown GPU")

    @property
    def kind(self) -> Kind:
        return KINDS.get(self.command, Kind())

    @property
    def command_words(self) -> list[str]:
        """Give the words that are typed to run its command."""
        return [*self.kind.words] or [self.command]

    @property
    def regimes(self) -> tuple[str | None, ...]:
        """List the regimes of its cells. Cells that are not timed have the regime None."""
        return (self.kind.timed and self.sweep.regimes) or (None,)

    @property
    def variants(self) -> tuple[Variant, ...]:
        """List the sweep's variants, and the floor where there is one."""
        has_floor = self.kind.timed and self.device == "cuda" and not self.calibration
        return (*self.sweep.variants, *[Variant(FLOOR)] * has_floor)


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Names the cell that a line is about."""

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
    samples_us: Samples = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    output_hash: str | None = None  # of a deterministic lane, on the inputs that are timed
    health: Health | None = None  # during its shape's rounds
    disturbed: str | None = None  # why its samples decide nothing
    took_s: float | None = None  # only in a calibration
    points: list[Point] = field(default_factory=list)  # of `exact --magnitudes`, ascending
    own_point: Point | None = None  # on the inputs as they are
    notes: dict[str, str] = field(default_factory=dict)  # what was said of an outcome
    shifted_down: list[Point] = field(default_factory=list)  # by the size of the offset, ascending
    shifted_up: list[Point] = field(default_factory=list)
    prepared: list[str] = field(default_factory=list)  # inputs whose contents its plan depends on
    unchecked: dict[str, str] = field(default_factory=dict)  # why not, by the check's name
    after: list[Shape] = field(default_factory=list)  # the shapes whose scratch made it go wrong
    needed_bytes: int | None = None  # of the cold ones, those that it cannot skip
    host_us: float | None = None  # that its Calls take to queue their work
    too_fast: str | None = None  # why it cannot have done the work in its time
    own_check: str | None = None  # whether the check of its problem's set "passes" or "fails" it
    traffic: Traffic | None = None
    flops: Count | None = None  # with their type, from the family's `work`
    maths_type: str | None = None
    read_only_us: Time | None = None  # of a floor that does more: its cold read alone

    @property
    def moved_bytes(self) -> int | None:
        """Count the bytes of one launch. The first release counted only the cold inputs."""
        return self.traffic.total if self.traffic else self.cold_bytes

    @property
    def doubt(self) -> str | None:
        """Say why its samples decide nothing, if that is so."""
        return self.disturbed or self.too_fast

    @property
    def median_us(self) -> float | None:
        return statistics.median(self.samples_us) if self.samples_us else None

    @property
    def resolved_knobs(self) -> dict[str, Value]:
        """Give the knobs, with `auto` replaced by what the lane picked."""
        picked = {k: v for launch in self.launches for k, v in launch.get("knobs", {}).items()}
        return self.knobs | picked


@dataclass(frozen=True, kw_only=True)
class StampReading(Subject):
    """Holds the stamps of one kernel of a cell. It is no cell, so that no verdict can use it."""

    kernel: str
    launches: int
    tick_ns: int
    plain_us: float  # the cell's time without stamps, and with them
    stamped_us: float
    medians_us: dict[str, float | None]
    marks_us: dict[str, float]  # when the median unit reaches each mark, from the launch's start
    blocks_per_sm: float  # on the fullest SM
    timeline: list[dict[str, int]]  # the launch of median span: each unit's block, SM and marks


# Noise can make the difference of two times negative.
Difference = Annotated[float, Meta(ge=-1e15, le=1e15)]


@dataclass(frozen=True)
class StepTime:
    name: str
    added_us: Difference
    bytes_read: Count


@dataclass(frozen=True, kw_only=True)
class StepTimes(Subject):
    """Holds what each step of a cell adds to its time. It is no cell, so no verdict can use it."""

    steps: list[StepTime]
    whole_us: Difference  # of all steps in one graph
    floor_us: Time | None = None  # of one read of so many bytes
    floor_bytes: Count = 0

    def floor_of(self, nbytes: float) -> float | None:
        """Give the time of so many bytes at the floor's rate."""
        return (
            self.floor_us * nbytes / self.floor_bytes
            if self.floor_us and self.floor_bytes
            else None
        )


@dataclass(frozen=True, kw_only=True)
class KernelProfile(Subject):
    """Holds what Nsight Compute counted in one kernel. A counter that the GPU lacks is None."""

    kernel: str
    duration_us: float | None = None
    dram_gb_per_s: float | None = None
    dram_percent: float | None = None  # of its peak
    occupancy_percent: float | None = None
    possible_occupancy_percent: float | None = None
    block_limits: dict[str, float] = field(default_factory=dict)  # for an SM, by what runs out
    local_load_bytes: float | None = None
    local_store_bytes: float | None = None
    stalls: dict[str, float] = field(default_factory=dict)  # a warp's cycles for each instruction


@dataclass(frozen=True, kw_only=True)
class Overlap(Subject):
    """Holds the times of one variant on all of the sweep's shapes in turn, beside a background.

    Its `shape` is empty. Sample i of each list comes from the same round.
    """

    background: str  # the family, the variant and the shape
    background_launches: list[dict[str, Any]] = field(default_factory=list)
    lane_us: Samples
    background_us: Samples
    background_first_us: Samples
    lane_first_us: Samples
    health: Health | None = None
    disturbed: str | None = None

    @property
    def samples(self) -> tuple[list[float], ...]:
        return self.lane_us, self.background_us, self.background_first_us, self.lane_first_us


PLANNING, COMPILING, SCREENING, CHECKING = "planning", "compiling", "screening", "checking"
Seconds = Annotated[float, Meta(ge=0, le=1e15)]


@dataclass(frozen=True, kw_only=True)
class Attempt(Subject):
    """Holds what a search found of one setting. A later line about that setting replaces it."""

    status: str
    step: str  # the one of the four above at which it was found
    detail: str | None = None
    samples_us: Samples = field(default_factory=list)  # which share no rounds with other lines'
    at_s: Seconds = 0.0  # since the search began
    compile_s: Seconds = 0.0
    sample_s: Seconds = 0.0  # these three are of the wall clock: one sample with its checks,
    step_s: Seconds = 0.0  # its longest step,
    check_s: Seconds = 0.0  # and the whole check

    @property
    def median_us(self) -> float | None:
        """Give the median. Of two samples it is the quicker, since a disturbance only adds time."""
        median = statistics.median_low if len(self.samples_us) == 2 else statistics.median
        return median(self.samples_us) if self.samples_us else None


@dataclass(frozen=True, kw_only=True)
class ProblemEnd(Subject):
    """Closes the cells of one problem in a suite. A problem that has no solution has no cells."""

    solution: str | None = None  # its file
    took_s: Seconds


Reading = StampReading | StepTimes | KernelProfile | Overlap | Attempt | ProblemEnd
READINGS: dict[str, type[Reading]] = {  # by the kind of their line
    "stamps": StampReading,
    "steps": StepTimes,
    "profile": KernelProfile,
    "overlap": Overlap,
    "attempt": Attempt,
    "problem": ProblemEnd,
}


@dataclass(frozen=True)
class Record:
    run: Run
    cells: tuple[Cell, ...]
    readings: tuple[Reading, ...] = ()
    complete: bool = True

    @property
    def items(self) -> list[Cell | Reading]:
        return [*self.cells, *self.readings]

    @property
    def stamps(self) -> list[StampReading]:
        return [each for each in self.readings if isinstance(each, StampReading)]

    @property
    def steps(self) -> list[StepTimes]:
        return [each for each in self.readings if isinstance(each, StepTimes)]

    @property
    def profiles(self) -> list[KernelProfile]:
        return [each for each in self.readings if isinstance(each, KernelProfile)]

    @property
    def problem_ends(self) -> list[ProblemEnd]:
        return [each for each in self.readings if isinstance(each, ProblemEnd)]

    @property
    def overlaps(self) -> list[Overlap]:
        return [each for each in self.readings if isinstance(each, Overlap)]

    @property
    def attempts(self) -> list[Attempt]:
        return [each for each in self.readings if isinstance(each, Attempt)]


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
