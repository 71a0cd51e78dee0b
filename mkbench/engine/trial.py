"""One variant's progress on one shape, and who is blamed when something goes wrong."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mkbench.device.base import CaptureFailed, Device
from mkbench.device.buffers import Buffer
from mkbench.engine.case import InputsChanged, Wrong
from mkbench.engine.checks.vacuity import Vacuous
from mkbench.engine.messages import Working
from mkbench.errors import MkbenchError
from mkbench.record.types import Cell
from mkbench.runtime.compiler import CompileError, Compiler
from mkbench.runtime.plan import BadLane, KnobIgnored, Plan
from mkbench.runtime.signature import ArgumentError
from mkbench.spec.family import Lane
from mkbench.spec.loader import Loaded, explain
from mkbench.spec.steps import Scratch, Unsupported
from mkbench.spec.sweep import Shape, Sweep, Variant

if TYPE_CHECKING:
    from mkbench.device.cuda import CudaDevice

UNBUILDABLE = (BadLane, CompileError, ArgumentError)


class ContextLost(BaseException):
    """CUDA's error is sticky, or what lanes share is spoilt, so only a new process can go on."""


@dataclass(eq=False)
class Trial:
    variant: Variant
    lane: Lane
    plan: Plan = field(init=False)
    scratch: dict[Scratch, Buffer] = field(default_factory=dict)
    launches: list[dict[str, Any]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    output_hash: str | None = None
    settled: bool = False


@dataclass(frozen=True)
class Stage:
    """What all the trials of one shape share."""

    loaded: Loaded
    compiler: Compiler
    device: Device
    sweep: Sweep
    shape: Shape
    regimes: tuple[str | None, ...]
    tell: Callable[[object], None]
    cuda: "CudaDevice | None" = None  # the device again, if it is one

    def cell(self, trial: Trial, regime: str | None, status: str, **more: Any) -> Cell:
        fields = {"launches": trial.launches, "checks": trial.checks, **more}
        return Cell(
            family=self.sweep.family,
            shape=self.shape,
            lane=trial.variant.lane,
            knobs=trial.variant.knobs,
            regime=regime,
            status=status,
            warnings=trial.warnings,
            output_hash=trial.output_hash,
            **fields,
        )

    def settle(self, trial: Trial, status: str, detail: str | None = None) -> None:
        """Ends a trial without a time, in every regime."""
        trial.settled = True
        for regime in self.regimes:
            self.tell(self.cell(trial, regime, status, detail=detail))

    @contextmanager
    def attempt(self, doing: str, *trials: Trial, patient: bool = False) -> Iterator[None]:
        """An exception within settles these trials, and the shape goes on without them."""
        self.tell(Working(doing, trials[0].variant if len(trials) == 1 else None, patient))
        try:
            yield
        except MkbenchError:
            raise
        except (Exception, SystemExit) as error:
            status, detail = classify(error, self.loaded)
            try:
                if not isinstance(error, CaptureFailed):
                    self.device.synchronize()
            except RuntimeError as sticky:
                raise ContextLost(str(sticky).partition("\n")[0]) from error
            for trial in trials:
                self.settle(trial, status, detail if status != "wrong" else f"{doing}: {detail}")
            if isinstance(error, CaptureFailed | InputsChanged):
                raise ContextLost(detail) from error


def classify(error: BaseException, loaded: Loaded) -> tuple[str, str]:
    """The status and the detail for an exception."""
    if isinstance(error, Unsupported):
        return "unsupported", str(error)
    if isinstance(error, Wrong | KnobIgnored):
        return "wrong", str(error)
    if isinstance(error, CaptureFailed):
        if error.escaped:
            return "wrong", "its work escapes to another stream, which it never joins again"
        return "error", f"it cannot be captured in a CUDA graph: {error}"
    if isinstance(error, (*UNBUILDABLE, Vacuous, InputsChanged)):
        return "error", str(error)
    return "error", explain(error, loaded.folder)


def alive(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if not trial.settled]
