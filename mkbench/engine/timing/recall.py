"""Finds a lane that remembers more answers than the timed launches can make it forget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mkbench.device.base import Work
from mkbench.engine.case import Case
from mkbench.engine.instance import Instance
from mkbench.engine.redraw import Redraw
from mkbench.engine.timing.regimes import first_sample
from mkbench.engine.timing.sampling import Sampler
from mkbench.engine.trial import Stage

QUICKER = 0.8  # the share of the time on unseen contents under which a launch counts as quick
# A single launch's time scatters by less than this.
LEAST_GAIN_US = {"cuda": 0.7, "cpu": 10.0}  # by events, and by the host's clock
QUICK_TO_BLAME, SLOW_TO_CLEAR = 7, 2  # pairs of launches; whichever comes first decides
MOST_DRAWS = 12  # of which some may bring nothing new


class _Pair(NamedTuple):
    seen_us: float
    unseen_us: float


def remembered_answers(stage: Stage, samplers: Sequence[Sampler]) -> str | None:
    """Times launches on the contents that are timed, and on some that the lane has never seen."""
    trial, timed = samplers[0].trial, samplers[0].instance
    if not (other := trial.other):
        return None
    own = timed.memory.case
    memory = timed.memory.carried_to(own, timed.plan.tensors)
    instance = Instance(timed.plan, stage.compiler, memory, trial.scratch)
    takes_turns = not any(each.repeats_contents for each in samplers)
    gains: list[_Pair] = []

    def race() -> None:
        with instance.scattered(samplers[0].arena):
            work = Work(instance.action(), 1, cold=True, hot=instance.hot, reset=instance.reset)
            work.eager = bool(trial.eager)
            work, _ = first_sample(instance.device, work)
            # With a gate that is too short, unseen contents would be timed in their second launch.
            timer = _Timer(instance, work, 2 * work.gate_ns, other, takes_turns)
            gains.extend(timer.gains(own, other.case) or timer.gains(other.case, own))

    if cause := stage.experiment(trial, "timing it on unseen contents", race, patient=True):
        trial.unchecked["remembered answers"] = cause
    if not gains:
        return None
    names, share = " and ".join(map(repr, other.names)), gains[-1].seen_us / gains[-1].unseen_us
    seen = f"a launch on values of {names} that it has seen before takes {share:.0%}"
    return f"it remembers answers: {seen} of the time of one on new values"


@dataclass(frozen=True)
class _Timer:
    instance: Instance
    work: Work
    gate_ns: int
    other: Redraw
    takes_turns: bool  # whether every timed launch follows one on other contents

    def gains(self, known: Case, between: Case) -> list[_Pair]:
        """Lists the pairs in which seen contents were the quicker, unless that may be chance."""
        quick, slow = [], 0
        least_us = LEAST_GAIN_US["cpu" if self.work.eager else self.instance.device.kind]
        for pair in filter(None, (self._pair(known, between, n + 1) for n in range(MOST_DRAWS))):
            if pair.seen_us < min(QUICKER * pair.unseen_us, pair.unseen_us - least_us):
                quick.append(pair)
            else:
                slow += 1
            if len(quick) == QUICK_TO_BLAME:
                return quick
            if slow == SLOW_TO_CLEAR:
                break
        return []

    def _launch(self, case: Case) -> None:
        with self.instance.serving(case):
            self.work.reset()
            self.work.run()

    def _pair(self, known: Case, between: Case, draw: int) -> _Pair | None:
        if unseen := self.other.like(known, draw):
            order = (known, unseen) if draw % 2 else (unseen, known)  # the second may be warmer
            times = {case: self._time_us(case, known, between) for case in order}
            return _Pair(times[known], times[unseen])
        # Other lengths or indices take another time, so they are raced with themselves.
        if unseen := self.other.further(draw):
            first_us = self._time_us(unseen, known, between)
            return _Pair(self._time_us(unseen, unseen, between), first_us)
        return None

    def _time_us(self, case: Case, known: Case, between: Case) -> float:
        """Times a launch after those that come before a timed one on `known`."""
        with self.instance.serving(case):  # its first copy to the device leaves the host cold
            self.work.reset()
        self._launch(known)
        self._launch(between if self.takes_turns else known)
        self.work.gate_ns = self.gate_ns
        with self.instance.serving(case):
            return self.instance.device.sample_us(self.work)
