"""What the parent can ask of the worker. Each public method is one request."""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mkbench.device import machine
from mkbench.device.base import Device
from mkbench.device.cpu import CpuDevice
from mkbench.engine import own_data
from mkbench.engine.bare import bare_cases, launch_bare, launch_profiled
from mkbench.engine.build import NoInputs, build_shape, case_to_plan
from mkbench.engine.case import Case
from mkbench.engine.checks.activations import activations_of
from mkbench.engine.checks.exactness import check_shape
from mkbench.engine.checks.magnitudes import climb_shape
from mkbench.engine.code_hash import Dependencies
from mkbench.engine.messages import Background, Card, Finding, Machine, Working
from mkbench.engine.old_family import with_old_lanes
from mkbench.engine.timing import floor
from mkbench.engine.timing.overlap import overlap
from mkbench.engine.timing.race import time_shape
from mkbench.engine.timing.regimes import launches_for, make_work
from mkbench.engine.timing.stamps import stamp_shape
from mkbench.engine.trial import Stage, Trial, alive
from mkbench.errors import BadInput, CannotJudge
from mkbench.judge.build import Built
from mkbench.judge.health import health_of, health_text
from mkbench.runtime.compiler import Compiler, supported_archs, toolkit_headers
from mkbench.runtime.nvcc import nvcc_version
from mkbench.spec.family import call_with
from mkbench.spec.gpu import DEFAULT_ARCH, NOMINAL
from mkbench.spec.loader import Loaded, explain, load_another, load_family
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import DEFAULT_REGIMES, FLOOR, Shape, Sweep, Variant

if TYPE_CHECKING:
    from mkbench.device.cuda import CudaDevice

CHECKED_LAUNCHES = 2  # for each fixture, one on each poison
EXACT_LAUNCHES = 10
EMPTY_KERNEL_SAMPLES = 15


class Bench:
    def __init__(self, tell: Callable[[object], None]) -> None:
        self._tell, self._compiler = tell, Compiler()
        self._loaded: Loaded
        self._cuda: CudaDevice | None = None
        self._beside: Loaded | None = None  # the family of a background cell
        self._bare: tuple[Shape | None, list[Case]] = None, []  # one shape's cells share them

    def load(self, folder: Path) -> Outline:
        self._dependencies = Dependencies(folder)
        self._loaded = load_family(folder)
        self._dependencies.note_imports()
        return self._loaded.outline

    def add_rival(self, folder: Path, commit: str) -> Outline:
        self._loaded = with_old_lanes(self._loaded, folder, commit)
        return self._loaded.outline

    def validate(self, shapes: Sequence[Shape]) -> tuple[int, str] | None:
        if validate := self._loaded.family.validate:
            for index, shape in enumerate(shapes):
                try:
                    call_with(validate, self._loaded.outline.defaults | shape)
                except Exception as error:
                    meant = isinstance(error, ValueError)
                    return index, str(error) if meant else explain(error, self._loaded.folder)
        return None

    def read_data(self, sweep: Sweep) -> dict[str, dict[str, Any]]:
        """Tries it on one shape, so that a wrong name or size is refused before the GPU is used."""
        described = {file.name: own_data.describe(file) for file in sweep.data}
        for shape in [each for each in sweep.shapes if sweep.data_for(each)][:1]:
            case_to_plan(self._loaded, sweep, shape)
        return described

    def check_activations(self, sweep: Sweep) -> None:
        """Before the GPU is used, so on a shape that is likely to be small."""
        loaded = self._loaded
        shape = min(sweep.shapes, key=lambda s: math.prod(v for v in s.values() if type(v) is int))
        try:
            activations_of(case_to_plan(loaded, sweep, shape), loaded.outline.activations)
        except ValueError as error:
            raise BadInput(f"{loaded.folder / 'family.py'}: {error}") from error

    def code_hashes(self) -> dict[str, str]:
        return self._dependencies.hashes()

    def find_card(self, device: str) -> Card:
        """Puts no work on it, since another run may hold its lock."""
        no_gpu = None if device == "cpu" else machine.why_no_gpu()
        if no_gpu and device == "cuda":
            raise CannotJudge(
                f"no GPU: {no_gpu}. Try --device cpu, which compiles the CUDA lanes and checks the "
                "torch lane, or `mkbench doctor`"
            )
        if no_gpu or device == "cpu":
            return Card("cpu", "CPU", no_gpu)
        return Card("cuda", machine.gpu_uuid())

    def open(self, device: str, timed_regimes: Sequence[str], alone: bool = False) -> Machine:
        if device == "cpu":
            planned = {"name": "CPU", "planned_for": CpuDevice.gpu.to_json()}
            return Machine(planned, machine.versions(), {})
        if (timed_regimes or alone) and (busy := machine.why_busy(alone=alone)):
            raise CannotJudge(f"{busy}. Wait for it, or pick another with CUDA_VISIBLE_DEVICES")
        try:
            from mkbench.device.cuda import CudaDevice

            self._cuda = cuda = CudaDevice(self._compiler)
            empty = {regime: _empty_kernel_us(cuda, regime) for regime in timed_regimes}
            health = health_of([cuda.health()], cuda.busy_neighbours())
        except CannotJudge:
            raise
        except Exception as error:
            cause = explain(error, Path(__file__))
            raise CannotJudge(f"the GPU cannot be used: {cause}") from error
        return Machine(cuda.gpu.to_json(), machine.versions(), empty, health)

    def cpu_lane(self, sweep: Sweep) -> str | None:
        """The lane named torch, or else the first that needs no GPU."""
        loaded = self._loaded
        if "torch" in loaded.family.lanes:
            return "torch"
        with suppress(BadInput):  # the run itself reports a fault in the inputs or in a lane
            case = case_to_plan(loaded, sweep, sweep.shapes[0])
            for lane in loaded.family.lanes:
                with suppress(Exception):
                    if not case.plan(Variant(lane), loaded.folder, CpuDevice.gpu).needs_gpu:
                        return lane
        return None

    def measure(self, command: str, sweep: Sweep, shape: Shape, variants: list[Variant]) -> None:
        """Tells the parent each cell as soon as it is final."""
        stage = self._stage(sweep, shape, sweep.regimes if command == "sweep" else (None,))
        if self._cuda:
            self._cuda.release_graphs()
        trials = [Trial(v, self._loaded.family.lane(v.lane)) for v in variants if v.lane != FLOOR]
        if command == "magnitudes":
            climb_shape(stage, trials)
            return
        floors = [Trial(v, floor.FAMILY.lane(FLOOR)) for v in variants if v.lane == FLOOR]
        launches = sweep.repeat or (EXACT_LAUNCHES if command == "exact" else CHECKED_LAUNCHES)
        case = check_shape(stage, trials, launches)
        if case is None or not alive(trials):
            for trial in floors:
                stage.settle(trial, "not_run", "no lane was timed")
        elif command == "sweep":
            time_shape(stage, trials + floors, case)
        elif command == "stamps" and self._cuda:
            stamp_shape(stage, trials, case, self._cuda.stamp_tick_ns())
        else:
            status = ("not_run", "stamps need a GPU") if command == "stamps" else ("ok", None)
            for trial in alive(trials):
                stage.settle(trial, *status)

    def sanitize(self, sweep: Sweep, shape: Shape, variant: Variant) -> None:
        stage = self._stage(sweep, shape, (None,))
        if self._bare[0] != shape:
            self._tell(Working("making inputs to sanitize on", patient=True))
            self._bare = shape, bare_cases(stage)
        launch_bare(stage, self._bare[1], variant)

    def profile(self, sweep: Sweep, shape: Shape, variant: Variant) -> None:
        launch_profiled(self._stage(sweep, shape, (None,)), variant)

    def overlap(self, sweep: Sweep, variant: Variant, background: Background) -> None:
        if self._cuda:
            self._cuda.release_graphs()
        self._beside = self._beside or load_another(background.folder, self._loaded)
        (shape,), (other,) = background.sweep.shapes, background.sweep.variants
        if not self._cuda and background.cpu_lane not in (None, other.lane):
            other = Variant(str(background.cpu_lane))
        stages = [self._stage(sweep, each, (None,)) for each in sweep.shapes]
        behind = replace(self._stage(background.sweep, shape, (None,)), loaded=self._beside)
        overlap(stages, variant, behind, other, CHECKED_LAUNCHES)

    def build_here(self, sweep: Sweep, shape: Shape) -> list[Built]:
        """For the device that is open. The run itself reports inputs that cannot be made."""
        device = self._device
        with suppress(NoInputs):
            gpus, on = [device.gpu], device.memory
            return build_shape(self._loaded, self._compiler, sweep, shape, gpus, self._tell, on)
        return []

    def build(self, sweep: Sweep, shape: Shape, archs: Sequence[str]) -> list[Built]:
        gpus = [NOMINAL.get(arch) or replace(NOMINAL[DEFAULT_ARCH], arch=arch) for arch in archs]
        known = supported_archs()
        if strangers := [gpu.arch for gpu in gpus if gpu.capability not in known]:
            names = ", ".join(f"sm_{each}" for each in known)
            raise BadInput(f"--arch: this NVRTC does not know {strangers[0]}; it knows {names}")
        return build_shape(self._loaded, self._compiler, sweep, shape, gpus, self._tell)

    def examine_software(self) -> list[Finding]:
        """This and the next are what `mkbench doctor` reports."""
        versions = ", ".join(f"{k} {v}" for k, v in machine.versions().items() if v)
        headers = (
            "found" if toolkit_headers() else "missing: pip install 'cuda-toolkit[cudart,crt]'"
        )
        return [
            Finding("software", True, versions),
            Finding("CUDA headers", bool(toolkit_headers()), headers),
            Finding(
                "nvcc", True, nvcc_version() or "absent; only a source with host code needs it"
            ),
        ]

    def examine_gpu(self) -> list[Finding]:
        opened = self.open("cuda", DEFAULT_REGIMES)
        assert self._cuda is not None
        gpu = self._cuda.gpu
        card = f"{gpu.name}, {gpu.arch}, {gpu.sms} SMs, {gpu.l2_bytes >> 20} MiB of L2, idle"
        empty = ", ".join(f"{us:.2f} us in {name}" for name, us in opened.empty_kernel_us.items())
        return [
            Finding("GPU", True, card),
            Finding("empty kernel", True, empty),
            Finding("stamp clock", True, f"ticks every {self._cuda.stamp_tick_ns()} ns"),
            Finding("health", True, health_text([opened.health])),
        ]

    @property
    def _device(self) -> Device:
        return self._cuda or CpuDevice()

    def _stage(self, sweep: Sweep, shape: Shape, regimes: tuple[str | None, ...]) -> Stage:
        loaded, compiler = self._loaded, self._compiler
        return Stage(loaded, compiler, self._device, sweep, shape, regimes, self._tell, self._cuda)


def _empty_kernel_us(device: "CudaDevice", regime: str) -> float:
    launches = launches_for(device, regime, 1, device.empty_kernel)
    work = make_work(device, regime, [device.empty_kernel] * launches)
    return round(statistics.median(device.sample_us(work) for _ in range(EMPTY_KERNEL_SAMPLES)), 3)
