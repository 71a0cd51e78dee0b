"""Times one variant's shapes in turn on one stream, while a background cell runs on another."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from mkbench.device.arena import Arena
from mkbench.device.base import Work, in_order
from mkbench.device.buffers import Poison
from mkbench.engine.checks.exactness import check_shape, require_right, verify
from mkbench.engine.instance import Instance, Memory, Outputs
from mkbench.engine.messages import Working
from mkbench.engine.timing.race import ARENA_SLACK, SECONDS_PER_SHAPE, balanced_orders
from mkbench.engine.timing.watch import Watch
from mkbench.engine.trial import Stage, Trial
from mkbench.judge.stats import least_rounds
from mkbench.record.types import FAILURES, Cell, Overlap
from mkbench.runtime.program import Action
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
    """A part has failed, and has been settled."""


@dataclass(frozen=True)
class Part:
    """A cell that has passed its checks by itself."""

    stage: Stage
    trial: Trial
    instance: Instance
    right: Outputs
    arena: Arena


def overlap(
    stages: Sequence[Stage], variant: Variant, behind: Stage, other: Variant, launches: int
) -> None:
    """Tells a cell for each stage, and an Overlap if all are right. The background has no cell."""
    tell, trials = behind.tell, [Trial(variant, s.loaded.family.lane(variant.lane)) for s in stages]
    label = f"{behind.sweep.family} {other} at {shape_text(behind.shape)}"

    def of_the_background(message: object) -> None:
        if isinstance(message, Cell):
            status = message.status if message.status in FAILURES else "not_run"
            # At once, since this may be the worker's last act.
            settle_the_rest(status, f"the background, {label}: {message.detail}")
        elif isinstance(message, Working):
            tell(replace(message, doing=f"{message.doing} (the background)"))

    def settle_the_rest(status: str, detail: str | None = None) -> None:
        for stage, trial in zip(stages, trials, strict=True):
            if not trial.settled:
                stage.settle(trial, status, detail)

    checked = [_part(stage, trial, launches) for stage, trial in zip(stages, trials, strict=True)]
    if len(parts := [part for part in checked if part]) == len(stages):
        trial = Trial(other, behind.loaded.family.lane(other.lane))
        if background := _part(replace(behind, tell=of_the_background), trial, launches):
            with suppress(_Retired):
                tell(_measure(parts, background, label))
                settle_the_rest("ok")
    settle_the_rest("not_run", "another shape of the sequence has no result")


def _part(stage: Stage, trial: Trial, launches: int) -> Part | None:
    case, device = check_shape(stage, [trial], launches), stage.device
    if case and not trial.settled:
        with stage.attempt("checking the launches to be timed", trial):
            instance = Instance(trial.plan, stage.compiler, Memory(device, case), trial.scratch)
            right = verify(instance, trial.lane, instance.action(), 1)
            seed = stage.sweep.seed, stage.sweep.family, stage.shape
            return Part(
                stage, trial, instance, right, Arena(device.memory, ARENA_SLACK[device.kind], seed)
            )
    return None


def _measure(parts: list[Part], background: Part, label: str) -> Overlap:
    stage, variant = parts[0].stage, parts[0].trial.variant
    deadline = time.monotonic() + SECONDS_PER_SHAPE[stage.device.kind]
    orders, watch = balanced_orders(ARRANGEMENTS, stage.sweep.seed), Watch(stage.device, deadline)
    rounds: list[dict[Arrangement, float]] = []
    while len(rounds) < ROUNDS:
        order = next(orders)
        samples = _round(parts, background, order)
        while watch.asks_for_a_repeat():
            samples = _round(parts, background, order)
        rounds.append(samples)
        enough = len(rounds) >= least_rounds(1) and len(rounds) % 2 == 0
        if enough and (watch.disturbed or time.monotonic() > deadline):
            break
    for part in parts:
        part.trial.checks.append("the launches beside the background")
    lane, alone, after, before = ([round(r[each], 4) for r in rounds] for each in ARRANGEMENTS)
    return Overlap(
        family=stage.sweep.family,
        shape={},
        lane=variant.lane,
        knobs=variant.knobs,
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
    parts: list[Part], background: Part, order: Sequence[Arrangement]
) -> dict[Arrangement, float]:
    """Buffers move from round to round. Within one they stay, so their places cancel out."""
    with ExitStack() as stack:
        for part in (*parts, background):
            with _attempt(part, "placing its buffers"):
                stack.enter_context(part.instance.scattered(part.arena))
        return {
            each: _sample(parts * each.lane, [background] * each.background, each) for each in order
        }


def _sample(side: list[Part], main: list[Part], arrangement: Arrangement) -> float:
    """Every output is checked. Any other error is put down to the first part."""
    parts = [*side, *main]
    device = parts[0].stage.device

    def steps(of: list[Part]) -> Action:
        return in_order([part.instance.action() for part in of])

    with _attempt(parts[0], f"timing {arrangement.name}"):
        both = device.forked(steps(main), lambda: steps(side), side_first=arrangement.lane_first)
        run = both
        if device.kind == "cuda":
            both()  # a library sets a new stream up at first use, which a capture may forbid
            run = device.batch([both])
            run()  # a graph's first replay also uploads it
        for part in parts:
            part.instance.poison()
        hot = [buffer for part in parts for buffer in part.instance.hot]
        sample_us = device.sample_us(Work(run, 1, cold=True, hot=hot))
    for part in parts:
        with _attempt(part, f"checking it {arrangement.name}"):
            instance, lane = part.instance, part.trial.lane
            require_right(instance, lane, run, instance.outputs(), part.right, Poison.NAN)
    return sample_us


@contextmanager
def _attempt(part: Part, doing: str) -> Iterator[None]:
    with part.stage.attempt(doing, part.trial):
        yield
    if part.trial.settled:
        raise _Retired
