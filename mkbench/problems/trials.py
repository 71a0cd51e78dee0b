"""Readies each solution for the engine, and adds what the set's own check says to its cells."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from mkbench.engine.bench import Bench
from mkbench.engine.case import Wrong
from mkbench.engine.job import Job, Message, Part, Tell, Working
from mkbench.engine.jobs.eager import is_only_eager
from mkbench.engine.trial import Stage, Trial, alive
from mkbench.errors import BadInput, CannotJudge, MkbenchError
from mkbench.problems import weights
from mkbench.problems.extensions import Unavailable
from mkbench.problems.family import LoadedProblem
from mkbench.problems.kernelbench import WEIGHT_SEED
from mkbench.problems.no_gpu import NeedsGpu, lacks_a_gpu
from mkbench.problems.target import REFERENCE, SURVEYING, builds
from mkbench.record import flaws
from mkbench.record.types import FAILURES, Cell
from mkbench.spec.sweep import FLOOR


class _Enough(MkbenchError):
    """A solution has failed, and nothing more is wanted of its problem."""


@dataclass
class _Teller:
    """Passes the engine's messages on, with more said in the solutions' cells."""

    tell: Tell
    loaded: LoadedProblem
    until_failure: bool
    own_faults: dict[str, str | None] = field(default_factory=dict)  # by lane
    _failed: bool = False

    def __call__(self, message: Message) -> None:
        if isinstance(message, Working) and self._failed and self.until_failure:
            raise _Enough
        if isinstance(message, Cell):
            message = self._completed(message)
            self._failed |= message.status in FAILURES and message.lane != REFERENCE
        self.tell(message)

    def _completed(self, cell: Cell) -> Cell:
        has_run = cell.lane in self.own_faults or cell.lane in (REFERENCE, FLOOR)
        if has_run and cell.status == "error" and flaws.lacks_memory(cell.detail or ""):
            cell = replace(cell, status="unsupported", detail=flaws.TOO_LARGE)
        if cell.lane not in self.own_faults:
            return cell
        oracle, fault = self.loaded.oracle, self.own_faults[cell.lane]
        cell = replace(cell, own_check="fails" if fault else "passes")
        check = oracle.own_check(cell.shape)
        if cell.status == "ok" and fault:
            return replace(cell, warnings=[*cell.warnings, f"{check} fails it: {fault}"])
        if cell.status != "ok" and not fault and not is_only_eager(cell):
            return replace(cell, detail=f"{cell.detail}; {check} passes it")
        own = self.loaded.entrants[cell.lane].routine.module
        if cell.status == "wrong" and (name := weights.differ(own, oracle.routine.module)):
            advice = f"both are built from seed {WEIGHT_SEED}, so make the layers in the same order"
            return replace(cell, detail=f"its {name} is not Model's ({advice}); {cell.detail}")
        return cell


def judge_part(job: Job, bench: Bench, part: Part, until_failure: bool) -> None:
    loaded = bench.loaded
    assert isinstance(loaded, LoadedProblem)
    bench.tell = teller = _Teller(bench.tell, loaded, until_failure)
    try:
        with suppress(_Enough):
            if ready := _readied(job, bench, part, teller):
                job.work(bench, ready)
    finally:
        bench.tell = teller.tell


def _readied(job: Job, bench: Bench, part: Part, teller: _Teller) -> Part | None:
    """Settles the solutions that cannot be called, or all lanes if the problem is no test."""
    loaded, regimes = teller.loaded, part.sweep.regimes if job.times_in is None else (None,)
    stage = bench.stage(part.sweep, part.shape, regimes)
    trials = [Trial(each, loaded.family.lane(REFERENCE)) for each in part.variants]
    loaded.oracle.device = stage.device.memory
    stage.tell(Working(SURVEYING, patient=True))
    try:
        flaw = loaded.oracle.survey(part.shape).flaw
    except (Exception, SystemExit) as error:
        stage.settle_rest(trials, "unsupported", _why_broken(loaded, error))
        with stage.attempt(SURVEYING):  # which ends this process if the error is sticky
            stage.device.synchronize()
        return None
    solutions = [each for each in trials if each.variant.lane not in (REFERENCE, FLOOR)]
    for trial in solutions:
        _ready(stage, trial, teller, flaw)
    if flaw:
        stage.settle_rest(trials, "unsupported", flaw)
    elif solutions and not alive(solutions):
        stage.settle_rest(trials, "not_run", "no solution is left to compare it with")
    left = tuple(each.variant for each in alive(trials))
    return replace(part, variants=left) if left else None


def _ready(stage: Stage, trial: Trial, teller: _Teller, flaw: str | None) -> None:
    loaded, lane = teller.loaded, trial.variant.lane
    entrant = loaded.entrants[lane]
    assert entrant.path
    with _blamed(stage, trial, loaded, "importing it", flaw, patient=builds(entrant.path)):
        entrant.routine  # noqa: B018
    if not trial.settled:
        with _blamed(stage, trial, loaded, "calling it for the first time", flaw):
            entrant.habits(stage.shape)
    if not trial.settled:
        doing = f"making {loaded.oracle.problem.collection}'s own check"
        with stage.attempt(doing, trial):
            try:
                teller.own_faults[lane] = entrant.own_fault(stage.shape)
            except Exception as error:
                stage.device.synchronize()  # a fault stays one
                teller.own_faults[lane] = loaded.imports.explain(error)


@contextmanager
def _blamed(
    stage: Stage,
    trial: Trial,
    loaded: LoadedProblem,
    doing: str,
    flaw: str | None,
    *,
    patient: bool = False,
) -> Iterator[None]:
    with stage.attempt(doing, trial, patient=patient):
        try:
            yield
        except CannotJudge:
            raise
        except (Exception, SystemExit) as error:
            stage.device.synchronize()  # a fault stays one
            stage.settle(
                trial, *(("unsupported", flaw) if flaw else _outcome(stage, loaded, doing, error))
            )


def _outcome(
    stage: Stage, loaded: LoadedProblem, doing: str, error: BaseException
) -> tuple[str, str]:
    if isinstance(error, Wrong):
        return "wrong", str(error)
    if isinstance(error, Unavailable):
        return "not_run", str(error)
    if isinstance(error, NeedsGpu):
        return "not_run", f"{error}, which needs a GPU"
    if isinstance(error, BadInput):
        return "error", str(error)
    frame, said = loaded.imports.last_frame(error), loaded.imports.explain(error)
    if stage.device.kind == "cpu" and lacks_a_gpu(error, (frame and frame.line) or ""):
        return "not_run", f"it needs a GPU ({said})"
    return "error", f"{doing}: {said}"


def _why_broken(loaded: LoadedProblem, error: BaseException) -> str:
    said = str(error) if isinstance(error, MkbenchError) else loaded.imports.explain(error)
    return flaws.TOO_LARGE if flaws.lacks_memory(said) else f"{flaws.BROKEN}: {said}"
