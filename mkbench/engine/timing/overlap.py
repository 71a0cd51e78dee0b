"""Times one variant's shapes in turn on one stream, while a background cell runs on another."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from mkbench.device.base import Work, in_order
from mkbench.device.buffers import Arena, Poison
from mkbench.engine.checks.exactness import check_shape, require_right, verify
from mkbench.engine.instance import Instance, Memory, Outputs
from mkbench.engine.job import Message, Working
from mkbench.engine.timing.rounds import SECONDS_PER_SHAPE, Stop, sample_rounds
from mkbench.engine.timing.sampling import arena_for, only_eager
from mkbench.engine.trial import Stage, Trial
from mkbench.judge.stats import least_rounds
from mkbench.record.types import FAILURES, Cell, Overlap
from mkbench.runtime.program import Action
from mkbench.spec.steps import Unsupported
from mkbench.spec.sweep import Variant, shape_text

ROUNDS = 48


class Arrangement(NamedTuple):
    name: str
    lane: bool
    background: bool
    lane_first: bool = False


ARRANGEMENTS = (  # in the order of Overlap.samples
    Arrangement("alone", lane=True, background=False),
    Arrangement("alone", lane=False, background=True),
    Arrangement("together, the background first", lane=True, background=True),
    Arrangement("together, the lane first", lane=True, background=True, lane_first=True),
)


class _Retired(Exception):
    """An entry has failed, and has been settled."""


@dataclass(frozen=True)
class Entry:
    """A cell that has passed its checks by itself."""

    stage: Stage
    trial: Trial
    instance: Instance
    right: Outputs
    arena: Arena


def overlap(stages: Sequence[Stage], variant: Variant, behind: Stage, other: Variant) -> None:
    """Tells a cell for each stage, and an Overlap if all are right. The background has no cell."""
    tell, trials = behind.tell, [trial for stage in stages for trial in stage.trials([variant])]
    label = f"{behind.sweep.family} {other} at {shape_text(behind.shape)}"

    def of_the_background(message: Message) -> None:
        if isinstance(message, Cell):
            status = message.status if message.status in FAILURES else "not_run"
            # At once, since this may be the worker's last act.
            settle_the_rest(status, f"the background, {label}: {message.detail}")
        elif isinstance(message, Working):
            tell(replace(message, doing=f"{message.doing} (the background)"))

    def settle_the_rest(status: str, detail: str | None = None) -> None:
        for stage, trial in zip(stages, trials, strict=True):
            stage.settle_rest([trial], status, detail)

    checked = [_entry(stage, trial) for stage, trial in zip(stages, trials, strict=True)]
    if len(entries := [entry for entry in checked if entry]) == len(stages):
        (trial,) = behind.trials([other])
        if background := _entry(replace(behind, tell=of_the_background), trial):
            with suppress(_Retired):
                tell(_measure(entries, background, label))
                settle_the_rest("ok")
    settle_the_rest("not_run", "another shape of the sequence has no result")


def _entry(stage: Stage, trial: Trial) -> Entry | None:
    case, device = check_shape(stage, [trial]), stage.device
    if case and not trial.settled:
        with stage.attempt("checking the launches to be timed", trial):
            if trial.eager:
                raise Unsupported(only_eager(trial))
            instance = Instance(trial.plan, stage.compiler, Memory(device, case), trial.scratch)
            right = verify(instance, instance.action(), 1)
            arena = arena_for(stage, stage.sweep.seed, stage.sweep.family, stage.shape)
            return Entry(stage, trial, instance, right, arena)
    return None


def _measure(entries: list[Entry], background: Entry, label: str) -> Overlap:
    stage = entries[0].stage
    stop = Stop[Arrangement](ROUNDS, least_rounds(1), SECONDS_PER_SHAPE[stage.device.kind])
    take = partial(_round, entries, background)
    samples, watch = sample_rounds(stage.device, ARRANGEMENTS, take, stop, stage.sweep.seed)
    for entry in entries:
        entry.trial.checks.append("the launches beside the background")
    lane, alone, after, before = samples.values()
    subject = stage.subject(entries[0].trial)
    subject["shape"] = {}  # it is of all the shapes
    return Overlap(
        **subject,
        background=label,
        background_launches=background.trial.launches,
        lane_us=lane,
        background_us=alone,
        background_first_us=after,
        lane_first_us=before,
        health=watch.health(),
        disturbed=watch.disturbed,
    )


def _round(
    entries: list[Entry], background: Entry, order: Sequence[Arrangement]
) -> dict[Arrangement, float]:
    """Times each arrangement once. Buffers stay put within a round, so their places cancel out."""
    with ExitStack() as stack:
        for entry in (*entries, background):
            with _attempt(entry, "placing its buffers"):
                stack.enter_context(entry.instance.scattered(entry.arena))
        return {
            each: _sample(entries * each.lane, [background] * each.background, each)
            for each in order
        }


def _sample(side: list[Entry], main: list[Entry], arrangement: Arrangement) -> float:
    """Times one arrangement and checks every output. Other errors go to the first entry."""
    entries = [*side, *main]
    device = entries[0].stage.device

    def steps(of: list[Entry]) -> Action:
        return in_order([entry.instance.action() for entry in of])

    with _attempt(entries[0], f"timing {arrangement.name}"):
        both = device.forked(steps(main), lambda: steps(side), side_first=arrangement.lane_first)
        run, reset = both, in_order([entry.instance.reset for entry in entries])
        if device.kind == "cuda":
            reset()
            both()  # a library sets a new stream up at first use, which a capture may forbid
            run = device.batch([both])
            reset()
            run()  # a graph's first replay also uploads it
        for entry in entries:
            entry.instance.poison()
        hot = [buffer for entry in entries for buffer in entry.instance.hot]
        sample_us = device.sample_us(Work(run, 1, cold=True, hot=hot, reset=reset))
    for entry in entries:
        with _attempt(entry, f"checking it {arrangement.name}"):
            require_right(entry.instance, run, entry.instance.outputs(), entry.right, Poison.NAN)
    return sample_us


@contextmanager
def _attempt(entry: Entry, doing: str) -> Iterator[None]:
    with entry.stage.attempt(doing, entry.trial):
        yield
    if entry.trial.settled:
        raise _Retired
