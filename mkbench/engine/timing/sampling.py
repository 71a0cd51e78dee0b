"""Takes one cell's samples, each with its buffers in new places, and with a new graph.

An address decides which cache slices and memory channels serve it, and so moves a time. Kept for
all rounds, that would be a bias which no interval covers. Drawn anew for each sample, it is noise
like any other.

Launches take two contents in turn, as far as L2 allows, so that remembering the last answer gains
nothing. `turns_of` says which contents each launch takes.
"""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from mkbench.device.base import Work
from mkbench.device.buffers import Arena, Poison, span_bytes
from mkbench.engine.checks.exactness import require_right
from mkbench.engine.instance import Instance, Memory, Outputs
from mkbench.engine.jobs.eager import ONLY_EAGER
from mkbench.engine.timing.regimes import (
    GRAPH_REGIMES,
    alternates,
    copies_for,
    fit_to,
    work_of,
)
from mkbench.engine.trial import Stage, Trial
from mkbench.runtime.plan import Plan
from mkbench.runtime.program import Action
from mkbench.spec.checks import differing
from mkbench.spec.steps import Unsupported
from mkbench.spec.sweep import EAGER

ARENA_SLACK = {"cuda": 256 << 20, "cpu": 1 << 20}  # bytes that the gaps between buffers share
OWN, OTHER = 0, 1  # the contents of an even turn, and of an odd one


class Turns(NamedTuple):
    """The contents of one sample's launches, each OWN or OTHER."""

    first: int
    last: int
    checked_after: int | None  # of an untimed launch, whose outputs are checked
    last_of_all: int | None  # of another, which leaves the next sample something else to start on


def turns_of(sample: int, launches: int, *, alternates: bool, replayed: bool) -> Turns:
    """Only the last launch's outputs can be seen, and over two samples both contents must be.

    A graph that is replayed before it is timed can start on either. Anything else starts on OWN.
    """
    if not alternates:
        return Turns(OWN, OWN, OTHER, None)
    first = sample % 2 if replayed else OWN
    last = (first + launches - 1) % 2
    after = None if replayed and sample else 1 - last
    return Turns(first, last, after, OTHER if (last if after is None else after) == OWN else None)


@dataclass(eq=False)
class Sampler:
    trial: Trial
    regime: str
    instance: Instance
    launches: int
    arena: Arena
    gate_ns: int = Work.gate_ns
    _samples: int = 0
    # For each of the two contents. They are on the device, where comparing is quick.
    _right: dict[int, Outputs] = field(default_factory=dict)

    @property
    def repeats_contents(self) -> bool:
        return self.launches > 1 and not self.instance.other

    def sample_us(self, *, thorough: bool = False) -> float:
        """Times once and checks. A non-deterministic output is checked only when `thorough`."""
        instance = self.instance
        replayed = self.regime in GRAPH_REGIMES and instance.device.kind == "cuda"
        number, self._samples = 0 if thorough else self._samples, self._samples + 1
        turns = turns_of(number, self.launches, alternates=bool(instance.other), replayed=replayed)
        with instance.scattered(self.arena), _stream_for(instance, self.regime):
            work = work_of(instance, self.regime, self.launches, turns.first)
            work.gate_ns = self.gate_ns
            if replayed and self.regime == "chain":
                work.reset()
                work.run()  # a graph's first replay also uploads it
            instance.poison()
            sample = instance.device.sample_us(work)
            self.gate_ns = work.gate_ns
            self._check(work.run, turns.last, thorough)
            instance.require_no_damage(among=[*instance.in_place.checked.values()])
            self._follow_up(turns, thorough)
        return sample

    def _follow_up(self, turns: Turns, thorough: bool) -> None:
        """Makes the untimed launches, and then looks for the damage that any launch has done."""
        instance, other = self.instance, self.trial.other
        with ExitStack() as stack:
            if other and not instance.other:
                instance.require_no_damage()  # which other contents would cover up
                stack.enter_context(instance.serving(other.case))
            if other and turns.checked_after is not None:
                run = instance.action(turns.checked_after if instance.other else 0)
                instance.poison(turn=turns.checked_after)
                run()
                self._check(run, turns.checked_after, thorough)
            if turns.last_of_all is not None:
                instance.reset(turns.last_of_all)
                instance.action(turns.last_of_all)()
            instance.require_no_damage()

    def _check(self, run: Action, contents: int, thorough: bool) -> None:
        """Checks the outputs of `run`, which ended on these contents."""
        instance, other, right = self.instance, self.trial.other, self._right.get(contents, {})
        got = instance.outputs_in_place()
        if not (thorough or (instance.lane.deterministic and differing(right, got))):
            return
        case = other.case if other and contents == OTHER else instance.memory.case
        changed = f"on changing values of {' and '.join(map(repr, other.names))}, " if other else ""
        at_home = {name: each.to(case.home) for name, each in right.items()}
        instance.require_no_damage()  # which other contents would cover up
        with instance.serving(case):
            require_right(instance, run, instance.outputs(), at_home, Poison.NAN, changed)
        if instance.lane.deterministic and not right:
            self._right[contents] = {name: each.clone() for name, each in got.items()}


def _stream_for(instance: Instance, regime: str) -> AbstractContextManager[object]:
    return instance.device.default_stream() if regime == EAGER else nullcontext()


def arena_for(stage: Stage, *seed: object) -> Arena:
    return Arena(stage.device.memory, ARENA_SLACK[stage.device.kind], seed)


def only_eager(trial: Trial) -> str:
    return f"no CUDA graph can capture it ({trial.eager}), {ONLY_EAGER}"


def samplers_for(
    stage: Stage, trial: Trial, plan: Plan, memory: Memory, arena: Arena, least_copies: int = 1
) -> list[Sampler]:
    """Makes a sampler for each regime, and takes a first sample, which checks and warms it."""
    if trial.eager and EAGER not in stage.sweep.regimes:
        raise Unsupported(f"{only_eager(trial)}: add that to the regimes")
    device, case, samplers = stage.device, memory.case, []
    other = trial.other.case if trial.other else None
    changing = [t for t in plan.tensors if other and case.bytes_in(other, t) is not None]
    read = case.needed_bytes(cold := case.cold_bytes(plan))
    for regime in (each for each in stage.sweep.regimes if each == EAGER or not trial.eager):
        copies = copies_for(device, cold, read, regime)
        copies = max(copies, least_copies) if regime == "chain" else copies
        resident = sum(span_bytes(t) for t in changing if regime == "warm" or case.is_hot(t))
        streamed = read if any(map(case.is_hot, changing)) else 0
        second = other if alternates(device, regime, resident, streamed) else None
        copies += copies % 2 if second and copies > 1 else 0
        instance = Instance(plan, stage.compiler, memory, trial.scratch, copies, other=second)
        with instance.scattered(arena), _stream_for(instance, regime):
            launches = fit_to(instance, regime)
        samplers.append(Sampler(trial, regime, instance, launches, arena))
        samplers[-1].sample_us(thorough=True)
    return samplers
