"""The state that all jobs of one run share: the family, the compiler and the device.

Importing this file loads neither torch nor CUDA, so that the parent process can name its methods.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mkbench.engine.code_hash import Dependencies
from mkbench.engine.job import Tell
from mkbench.errors import BadInput, CannotJudge
from mkbench.judge.health import health_of
from mkbench.record.traffic import READ_WRITE_FLOOR
from mkbench.record.types import Health, short_hash
from mkbench.spec.family import call_with
from mkbench.spec.gpu import DEFAULT_ARCH, NOMINAL
from mkbench.spec.loader import Loaded, explain, load_family
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Shape, Sweep, Variant
from mkbench.spec.target import PosedProblem

if TYPE_CHECKING:
    from mkbench.device.cuda import CudaDevice
    from mkbench.engine.case import Case
    from mkbench.engine.checks.workspace import Workspace
    from mkbench.engine.switches import Switches
    from mkbench.engine.trial import Stage


@dataclass(frozen=True)
class Card:
    device: str  # "cuda" or "cpu"
    name: str  # the same in every process, however the devices are numbered there
    no_gpu: str | None = None  # why --device auto fell back to the CPU


@dataclass(frozen=True)
class Machine:
    """The fields of a record's first line that describe the machine."""

    gpu: dict[str, Any]
    versions: dict[str, Any]
    empty_kernel_us: dict[str, float]
    health: Health | None = None
    floor: str = READ_WRITE_FLOOR


@dataclass(frozen=True)
class History:
    """What passes from one shape to the next. A lane's entries are by its family and variant."""

    losses: dict[str, str] = field(default_factory=dict)  # how experiments ended earlier workers
    workspaces: dict[tuple[str, Variant], Workspace] = field(default_factory=dict)
    switches: dict[tuple[str, Variant], Switches] = field(default_factory=dict)  # if it set any


class NoInputs(BadInput):
    """The family's own code failed to make a shape's inputs."""


class Bench:
    def __init__(self, tell: Tell) -> None:
        from mkbench.runtime.compiler import Compiler

        self.tell, self.compiler = tell, Compiler()
        self.loaded: Loaded
        self.cuda: CudaDevice | None = None
        self.beside: Loaded | None = None  # the family of a background cell
        self.kept_cases: tuple[Shape | None, list[Case]] = None, []  # for a shape's next request
        self._history = History()

    def load(self, folder: Path, problem: PosedProblem | None = None) -> Outline:
        self._dependencies = Dependencies(folder, problem.files if problem else None)
        self.loaded = problem.load() if problem else load_family(folder)
        self._dependencies.note_imports()
        return self.loaded.outline

    def add_rival(self, folder: Path, commit: str) -> Outline:
        from mkbench.engine.old_family import with_old_lanes

        self.loaded = with_old_lanes(self.loaded, folder, commit)
        return self.loaded.outline

    def code_hashes(self) -> dict[str, str]:
        hashes, model = self._dependencies.hashes(), self.loaded.family.cost_model
        if model and self.cuda and (used := model.constants_for(self.cuda.gpu)) != model.constants:
            hashes["the fitted constants"] = short_hash(repr(used))
        return hashes

    def validate(self, shapes: Sequence[Shape]) -> tuple[int, str] | None:
        """Returns the index of the first shape that the family refuses, and its reason."""
        if validate := self.loaded.family.validate:
            for index, shape in enumerate(shapes):
                try:
                    call_with(validate, self.loaded.outline.defaults | shape)
                except Exception as error:
                    meant = isinstance(error, ValueError)
                    return index, str(error) if meant else explain(error, self.loaded.folder)
        return None

    def check_inputs(self, sweep: Sweep) -> dict[str, dict[str, Any]]:
        """Refuses unfit data or activations before the GPU is used, and describes the data."""
        from mkbench.engine import own_data
        from mkbench.engine.checks.activations import activations_of

        described = {file.name: own_data.describe(file) for file in sweep.data}
        for shape in [each for each in sweep.shapes if sweep.data_for(each)][:1]:
            self.stage(sweep, shape).case_to_plan()
        if sweep.magnitudes:
            sizes = [math.prod(v for v in s.values() if type(v) is int) for s in sweep.shapes]
            case = self.stage(sweep, sweep.shapes[sizes.index(min(sizes))]).case_to_plan()
            try:
                activations_of(case, self.loaded.outline.activations)
            except ValueError as error:
                raise BadInput(f"{self.loaded.folder / 'family.py'}: {error}") from error
        return described

    def find_card(self, device: str) -> Card:
        """Finds the card without putting work on it, since another run may hold its lock."""
        from mkbench.device import machine

        no_gpu = None if device == "cpu" else machine.why_no_gpu()
        if no_gpu and device == "cuda":
            raise CannotJudge(
                f"no GPU: {no_gpu}. Try --device cpu, which compiles the CUDA lanes and checks the "
                "torch lane, or `mkbench doctor`"
            )
        if no_gpu or device == "cpu":
            return Card("cpu", "CPU", no_gpu)
        return Card("cuda", machine.gpu_uuid())

    def open(self, device: str, timed_regimes: Sequence[str] = (), alone: bool = False) -> Machine:
        from mkbench.device import machine
        from mkbench.engine.timing.regimes import empty_kernel_us

        if device == "cpu":
            planned = {"name": "CPU", "planned_for": NOMINAL[DEFAULT_ARCH].to_json()}
            return Machine(planned, machine.versions(), {})
        if (timed_regimes or alone) and (busy := machine.why_busy(alone=alone)):
            raise CannotJudge(f"{busy}. Wait for it, or pick another with CUDA_VISIBLE_DEVICES")
        try:
            from mkbench.device.cuda import CudaDevice

            self.cuda = cuda = CudaDevice(self.compiler)
            empty = {regime: empty_kernel_us(cuda, regime) for regime in timed_regimes}
            health = health_of([cuda.health()], cuda.busy_neighbours())
        except (BadInput, CannotJudge):
            raise
        except Exception as error:
            cause = explain(error, Path(__file__))
            raise CannotJudge(f"the GPU cannot be used: {cause}") from error
        return Machine(cuda.gpu.to_json(), machine.versions(), empty, health)

    def cpu_lane(self, sweep: Sweep) -> str | None:
        """Returns the lane named torch, or else the first that needs no GPU."""
        lanes, stage = self.loaded.family.lanes, self.stage(sweep, sweep.shapes[0])
        if "torch" in lanes:
            return "torch"
        with suppress(BadInput):  # the run itself reports a fault in the inputs or in a lane
            case = stage.case_to_plan()
            for lane in lanes:
                with suppress(Exception), stage.switches_of(Variant(lane)):
                    if not stage.plan(case, Variant(lane)).needs_gpu:
                        return lane
        return None

    def note_losses(self, losses: dict[str, str]) -> None:
        """Learns how experiments ended earlier workers, so that they are not made again."""
        self._history.losses.update(losses)

    def stage(self, sweep: Sweep, shape: Shape, regimes: Sequence[str | None] = (None,)) -> Stage:
        """Sets up the work on one shape, on the device that is open or else on the CPU."""
        from mkbench.device.cpu import CpuDevice
        from mkbench.engine.trial import Stage

        if self.cuda:
            self.cuda.start_shape()
        device, cuda = self.cuda or CpuDevice(), self.cuda
        shared = (self.tell, cuda, self._history)
        return Stage(self.loaded, self.compiler, device, sweep, shape, regimes, *shared)
