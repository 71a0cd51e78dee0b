"""Judges a set of problems one after another, in one worker for as long as that lasts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mkbench.engine.code_hash import hashes_of
from mkbench.engine.job import Job, Part, Tell
from mkbench.engine.jobs.eager import is_only_eager
from mkbench.engine.jobs.exact import EXACT
from mkbench.engine.jobs.sweep import SWEEP
from mkbench.errors import BadInput
from mkbench.files import shareable
from mkbench.problems.job import on_problem, take_problem
from mkbench.problems.pairing import Pair
from mkbench.problems.target import REFERENCE, SURVEYING, Entry, builds, read_problem
from mkbench.record import flaws
from mkbench.record.reader import read_record
from mkbench.record.resume import require_unchanged_since
from mkbench.record.types import FAILURES, Cell, ProblemEnd, Reading, Record, Run
from mkbench.record.writer import RecordWriter, check_replaceable
from mkbench.spec.outline import LaneOutline, Outline
from mkbench.spec.sweep import EAGER, Shape, Sweep, Variant
from mkbench.spec.target import Target
from mkbench.supervisor.client import Deadlines, Host, WorkerLost
from mkbench.supervisor.measure import Measured, Setting, recorded, take_card
from mkbench.supervisor.runner import listener, measure_part, open_run
from mkbench.supervisor.source import Source, checkout_state
from mkbench.supervisor.worker import OWN_ERROR

SOLUTION = "solution"
_CHECK, _RACE = (on_problem(job, until_failure=True) for job in (EXACT, SWEEP))
SUITE = replace(_RACE, command="suite")


@dataclass(frozen=True)
class Suite:
    folder: Path
    pairs: Sequence[Pair]
    own_tolerance: bool

    @property
    def sweep(self) -> Sweep:
        """Has a shape for each problem, so that problems are dealt to shards as shapes are."""
        name = self.folder.resolve().name or "problems"
        return Sweep(
            name=name,
            family=name,
            shapes=tuple({"problem": pair.name} for pair in self.pairs),
            variants=(Variant(SOLUTION), Variant(REFERENCE)),
            served=SOLUTION,
            baseline=Variant(REFERENCE),
            options=("--own-tolerance",) * self.own_tolerance,
        )


class _SuiteHost(Host):
    """A worker that has the present problem loaded, if there is one."""

    def __init__(self, source: Source, deadlines: Deadlines, sweep: Sweep) -> None:
        super().__init__(source, deadlines)
        self._sweep = sweep
        self._entry: Entry | None = None
        lanes = {each.lane: LaneOutline({}, False, True) for each in sweep.variants}
        self.outline = Outline(sweep.name, "", {}, sweep.shapes, lanes)

    def read_sweep(self) -> Sweep:
        if self._entry:
            self.worker.call(take_problem, self._entry)
        return self._sweep

    def take(self, entry: Entry) -> None:
        self._entry = None
        self.ready()
        self._entry = entry
        self.read_sweep()


def run_suite(
    suite: Suite, sweep: Sweep, setting: Setting, out: Path | None, resume: Path | None
) -> Measured:
    """`sweep` is the suite's own, with the shard, regimes and ratios that were asked for."""
    if out:
        check_replaceable(out)
    earlier = resume and read_record(resume)
    target = Target(suite.folder.resolve(), None, typed=str(suite.folder))
    source = Source(target, checkout_state(target.folder))
    host = _SuiteHost(source, setting.deadlines, sweep)
    with host:
        run = open_run(host, SUITE, sweep, take_card(host, setting))
        run = replace(run, code=hashes_of(_files(suite)), origin="")
        if resume and earlier:
            kept = _finished(resume, earlier, run)
            writer = RecordWriter(out, kept.run, (resume, kept))
        else:
            writer = RecordWriter(out, run)
        ended = {each.shape["problem"] for each in writer.items if isinstance(each, ProblemEnd)}
        own = {shape["problem"] for shape in sweep.own_shapes}
        pairs = [pair for pair in suite.pairs if pair.name in own]

        def work() -> None:
            with setting.progress() as progress:
                for done, pair in enumerate(pairs):
                    if pair.name not in ended:
                        show = listener(progress, done, len(pairs), pair.name)
                        for line in _judged(host, run, pair, suite.own_tolerance, show):
                            writer.add(line)

        return recorded(writer, work)


def _judged(
    host: _SuiteHost, run: Run, pair: Pair, own_tolerance: bool, show: Tell
) -> list[Cell | Reading]:
    start, shape = time.monotonic(), {"problem": pair.name}
    cells: list[Cell] = []
    if pair.solution:
        try:
            entry = Entry(read_problem(pair.problem), {SOLUTION: pair.solution}, own_tolerance)
            host.take(entry)
            cells = _measured(host, run, pair.name, entry, show)
        except (BadInput, WorkerLost) as error:
            detail = f"{flaws.BROKEN}: {error}"
            cells = [
                Cell(family=pair.name, shape={}, lane=SOLUTION, status="unsupported", detail=detail)
            ]
        # Native code cannot be unloaded, and may clash with the next solution's.
        if builds(pair.solution) and any(cell.status != "not_run" for cell in cells):
            host.worker.stop()
    end = ProblemEnd(
        family=pair.name,
        shape={**shape},
        lane=SOLUTION,
        solution=shareable(str(pair.solution)) if pair.solution else None,
        took_s=round(time.monotonic() - start, 3),
    )
    return [*(replace(cell, shape=shape | cell.shape | shape) for cell in cells), end]


def _measured(host: Host, run: Run, name: str, entry: Entry, show: Tell) -> list[Cell]:
    """Checks the tests, and races the other shapes, until the solution fails on one."""
    # The sweep stays the suite's, since its problems share one allowance of false alarms.
    sweep = replace(run.sweep, family=name)
    steps: list[tuple[Job, Shape, tuple[Variant, ...]]]
    steps = [(_CHECK, shape, sweep.variants[:1]) for shape in entry.problem.tests]
    steps += [(_RACE, shape, sweep.variants) for shape in entry.problem.shapes]
    cells: list[Cell] = []

    def keep(line: Cell | Reading) -> None:
        if isinstance(line, Cell):
            cells.append(_blamed_fairly(line))
            if _has_failed(cells) and host.worker.stopped:
                raise _Lost

    def measure(job: Job, shape: Shape, variants: tuple[Variant, ...]) -> None:
        own = replace(run, command=job.command, sweep=sweep)
        measure_part(host, job, own, Part(sweep, (shape,), variants), keep, show)

    for job, shape, variants in steps:
        before = len(cells)
        try:
            measure(job, shape, variants)
            if any(map(is_only_eager, cells[before:])) and not _has_failed(cells):
                del cells[before:]
                sweep = replace(sweep, regimes=(EAGER,))
                measure(job, shape, variants)
        except _Lost:
            break
        if _has_failed(cells) or any(c.lane == SOLUTION and c.status == "not_run" for c in cells):
            break
    return cells


class _Lost(Exception):
    """The solution has taken its worker down, and the reference needs no new one."""


def _has_failed(cells: Sequence[Cell]) -> bool:
    return any(cell.lane == SOLUTION and cell.status in FAILURES for cell in cells)


def _blamed_fairly(cell: Cell) -> Cell:
    if (cell.detail or "").startswith(OWN_ERROR) and flaws.lacks_memory(cell.detail or ""):
        return replace(cell, status="unsupported", detail=flaws.TOO_LARGE)
    if cell.status in FAILURES and SURVEYING in (cell.detail or ""):
        return replace(cell, status="unsupported", detail=f"{flaws.BROKEN}: {cell.detail}")
    return cell


def _files(suite: Suite) -> list[Path]:
    files = []
    for pair in (each for each in suite.pairs if each.solution):
        try:
            files += [*read_problem(pair.problem).files, *filter(None, [pair.solution])]
        except BadInput:  # which its own line of the record will say
            files.append(pair.problem)
    return files


def _finished(path: Path, old: Record, new: Run) -> Record:
    """Keeps the problems that were judged to their end."""
    require_unchanged_since(path, old.run, new)
    ended = {each.shape["problem"] for each in old.problem_ends}
    cells = tuple(cell for cell in old.cells if cell.shape.get("problem") in ended)
    return Record(replace(old.run, sweep=new.sweep), cells, old.readings, complete=False)
