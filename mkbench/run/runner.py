"""The parent's side of a run: shape after shape, with a new worker after each fault."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from mkbench.errors import BadInput
from mkbench.judge.build import Built
from mkbench.record.types import Cell, Run, StampReading
from mkbench.record.writer import RecordWriter
from mkbench.run.client import Deadlines, Worker, WorkerLost
from mkbench.run.messages import Card, Machine, Working
from mkbench.run.source import Source
from mkbench.spec.outline import Outline
from mkbench.spec.rival import racing
from mkbench.spec.sweep import FLOOR, Shape, Sweep, Variant, shape_text
from mkbench.spec.target import make_sweep

Progress = Callable[[int, int, str, str], None]  # shapes done, of how many, this shape, this step


class Runner:
    """Owns the worker. Leaving the `with` block, however that happens, kills it."""

    def __init__(self, source: Source, deadlines: Deadlines | None = None) -> None:
        self._source, self._deadlines = source, deadlines
        self._worker = Worker(deadlines)
        self._device = "cpu"
        self._lost = False
        self.outline: Outline

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self._worker.stop()

    def read_sweep(self) -> Sweep:
        source = self._source
        try:
            self.outline = self._worker.call("load", source.target.folder)
            sweep = make_sweep(source.target, self.outline, partial(self._worker.call, "validate"))
            if source.rival:
                self.outline = self._worker.call("add_rival", source.rival, source.git["against"])
                sweep = racing(sweep, source.target, self.outline, source.git["against"])
        except WorkerLost as lost:
            raise BadInput(f"{source.target.folder} cannot be loaded: {lost.detail}") from lost
        return sweep

    def find_card(self, device: str) -> Card:
        card: Card = self._worker.call("find_card", device)
        return card

    def open(self, command: str, sweep: Sweep, device: str, alone: bool) -> Run:
        """The record's first line."""
        timed = {"sweep": sweep.regimes, "stamps": sweep.regimes[:1]}.get(command, ())
        machine: Machine = self._worker.call("open", device, timed, alone)
        self._device = device
        if device == "cpu" and command != "stamps":
            lane = self._worker.call("cpu_lane", sweep)
            if lane and all(variant.lane != lane for variant in sweep.variants):
                sweep = replace(sweep, variants=(*sweep.variants, Variant(lane)))
        return Run(
            started=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            command=command,
            device=device,
            sweep=sweep,
            gpu=machine.gpu,
            versions=machine.versions,
            git=self._source.git,
            empty_kernel_us=machine.empty_kernel_us,
            lane_notes=_lane_notes(self.outline, sweep),
        )

    def measure(self, writer: RecordWriter, progress: Progress) -> None:
        run = writer.run
        for done, shape in enumerate(run.sweep.own_shapes):
            self._measure_shape(writer, shape, _listener(progress, run.sweep, done))

    def build(self, sweep: Sweep, archs: Sequence[str], progress: Progress) -> list[Built]:
        built = []
        for done, shape in enumerate(sweep.own_shapes):
            listen = _listener(progress, sweep, done)
            built += self._worker.call("build", sweep, shape, archs, listen=listen)
        return built

    def _measure_shape(
        self, writer: RecordWriter, shape: Shape, show: Callable[[Any], None]
    ) -> None:
        """After a loss, the cells that remain are checked and timed again from the start."""
        run, sweep = writer.run, writer.run.sweep
        timed = run.command == "sweep"
        variants = [*sweep.variants, *([Variant(FLOOR)] if timed and run.device == "cuda" else [])]
        waiting = {(v, regime) for v in variants for regime in (sweep.regimes if timed else [None])}

        def listen(message: Any) -> None:
            if isinstance(message, StampReading):
                writer.add(message)
            elif isinstance(message, Cell) and (message.variant, message.regime) in waiting:
                waiting.remove((message.variant, message.regime))
                writer.add(message)
            show(message)

        while waiting:
            self._replace_lost_worker()
            unfinished = {variant for variant, _ in waiting}
            left = [variant for variant in variants if variant in unfinished]
            try:
                self._worker.call("measure", run.command, sweep, shape, left, listen=listen)
                return
            except WorkerLost as lost:
                self._lost = True
                # With nobody to blame, the inputs did it, and they would do it again.
                for variant in [lost.variant] if lost.variant in left else left:
                    assert variant is not None
                    for regime in sweep.regimes if timed else [None]:
                        listen(_retired(sweep, shape, variant, regime, lost))

    def _replace_lost_worker(self) -> None:
        if self._lost:
            self._worker, self._lost = Worker(self._deadlines), False
            self.read_sweep()
            self._worker.call("open", self._device, ())


def _retired(
    sweep: Sweep, shape: Shape, variant: Variant, regime: str | None, lost: WorkerLost
) -> Cell:
    return Cell(
        family=sweep.family,
        shape=shape,
        lane=variant.lane,
        knobs=variant.knobs,
        regime=regime,
        status=lost.status,
        detail=lost.detail,
    )


def _listener(progress: Progress, sweep: Sweep, done: int) -> Callable[[Any], None]:
    def show(message: Any) -> None:
        if isinstance(message, Working):
            progress(done, len(sweep.own_shapes), shape_text(sweep.own_shapes[done]), message.doing)

    return show


def _lane_notes(outline: Outline, sweep: Sweep) -> dict[str, str]:
    notes = {}
    for name in dict.fromkeys(variant.lane for variant in sweep.variants):
        lane = outline.lanes[name]
        parts = ["is held to its own reference or check"] * lane.own_check
        parts += ["need not repeat bit for bit"] * (not lane.deterministic)
        if parts:
            notes[name] = ", and ".join(parts)
    return notes
