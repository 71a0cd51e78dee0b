"""The parent's side of a run: shape after shape, with a new worker after each fault."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from mkbench.engine.messages import Card, Working
from mkbench.judge.build import Built
from mkbench.record.types import Cell, Reading, Run, short_hash
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Shape, Sweep, Variant, shape_text
from mkbench.supervisor.client import DEFAULT_TIMEOUT_S, WorkerLost
from mkbench.supervisor.host import Host

Progress = Callable[[int, int, str, str], None]  # shapes done, of how many, this shape, this step
Listen = Callable[[Any], None]
Keep = Callable[[Cell | Reading], None]


def open_run(host: Host, command: str, sweep: Sweep, card: Card, alone: bool = False) -> Run:
    """The record's first line."""
    timed = {"sweep": sweep.regimes, "stamps": sweep.regimes[:1]}.get(command, ())
    if command in ("overlap", "profile"):  # they need an idle card too
        timed = ("single",)
    machine = host.open(card.device, timed, alone)
    if card.device == "cpu" and command != "stamps":
        lane = host.call("cpu_lane", sweep)
        if lane and all(variant.lane != lane for variant in sweep.variants):
            sweep = replace(sweep, variants=(*sweep.variants, Variant(lane)))
    step_s = host.deadlines.step_s
    return Run(
        started=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        command=command,
        device=card.device,
        sweep=sweep,
        gpu=machine.gpu,
        versions=machine.versions,
        git=host.source.git,
        empty_kernel_us=machine.empty_kernel_us,
        lane_notes=_lane_notes(host.outline, sweep),
        target=host.source.target.typed,
        timeout_s=None if step_s == DEFAULT_TIMEOUT_S else step_s,
        card=short_hash(card.name),
        health=machine.health,
    )


def build(host: Host, sweep: Sweep, archs: Sequence[str], progress: Progress) -> list[Built]:
    built = []
    for done, shape in enumerate(sweep.own_shapes):
        built += host.call("build", sweep, shape, archs, listen=listener(progress, sweep, done))
    return built


def build_first(host: Host, run: Run, progress: Progress) -> tuple[Run, list[Cell]]:
    """Plans and compiles every cell before any runs.

    Returns the run with the hashes of its code, and the cells that cannot be built.
    """
    cubins, broken, sweep = [], [], run.sweep
    for done, shape in enumerate(sweep.own_shapes):

        def show(message: Any, done: int = done) -> None:
            progress(done, len(sweep.own_shapes), "", f"building: {message.doing}")

        with suppress(WorkerLost):  # the run itself finds out which cell is to blame
            for built in host.call("build_here", sweep, shape, listen=show):
                cubins += [launch.get("cubin") for launch in built.launches]
                if built.unbuildable:
                    variant = Variant(built.lane, built.knobs)
                    broken += _failed(run, shape, variant, built.status, built.detail)
    code = host.call("code_hashes") | {"a compiled kernel": short_hash(cubins)}
    return replace(run, code=code), broken


def measure_shape(
    host: Host, run: Run, shape: Shape, variants: Sequence[Variant], keep: Keep, show: Listen
) -> None:
    """After a loss, the cells that remain are checked and timed again from the start."""
    waiting = {(variant, regime) for variant in variants for regime in run.regimes}

    def listen(message: Any) -> None:
        if isinstance(message, Reading):
            keep(message)
        elif isinstance(message, Cell) and (message.variant, message.regime) in waiting:
            waiting.remove((message.variant, message.regime))
            keep(message)
        show(message)

    while waiting:
        host.ready()
        unfinished = {variant for variant, _ in waiting}
        left = [variant for variant in variants if variant in unfinished]
        try:
            host.call("measure", run.command, run.sweep, shape, left, listen=listen)
            return
        except WorkerLost as lost:
            # With nobody to blame, the inputs did it, and they would do it again.
            for variant in [each for each in left if each == lost.variant] or left:
                for cell in lost_cells(run, shape, variant, lost):
                    listen(cell)


def listener(progress: Progress, sweep: Sweep, done: int) -> Listen:
    def show(message: Any) -> None:
        if isinstance(message, Working):
            progress(done, len(sweep.own_shapes), shape_text(sweep.own_shapes[done]), message.doing)

    return show


def lost_cells(run: Run, shape: Shape, variant: Variant, lost: WorkerLost) -> list[Cell]:
    return _failed(run, shape, variant, lost.status, _cause(run, lost))


def _cause(run: Run, lost: WorkerLost) -> str:
    if lost.status != "timeout":
        return lost.detail
    hint = "; does a block wait for one that never arrives, such as an empty slice?"
    launching = run.device == "cuda" and lost.variant and not lost.step.patient
    return f"it hangs: {lost.detail}{hint if launching else ''}"


def _failed(
    run: Run, shape: Shape, variant: Variant, status: str, detail: str | None
) -> list[Cell]:
    cell = Cell(
        family=run.sweep.family,
        shape=shape,
        lane=variant.lane,
        knobs=variant.knobs,
        status=status,
        detail=detail,
    )
    return [replace(cell, regime=regime) for regime in run.regimes]


def _lane_notes(outline: Outline, sweep: Sweep) -> dict[str, str]:
    notes = {}
    for name in dict.fromkeys(variant.lane for variant in sweep.variants):
        lane = outline.lanes[name]
        parts = ["is held to its own reference or check"] * lane.own_check
        parts += ["need not repeat bit for bit"] * (not lane.deterministic)
        if parts:
            notes[name] = ", and ".join(parts)
    return notes
