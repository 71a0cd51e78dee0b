"""Takes one cell's samples, each with its buffers in new places, and with a new graph.

An address decides which cache slices and memory channels serve it, and so moves a time. Kept for
all rounds, that would be a bias which no interval covers. Drawn anew for each sample, it is noise
like any other.
"""

from dataclasses import dataclass, field

from mkbench.device.base import Work
from mkbench.device.buffers import Arena, Poison
from mkbench.engine.checks.exactness import require_right
from mkbench.engine.instance import Instance, Memory, Outputs
from mkbench.engine.timing.regimes import copies_for, launches_for, work_of
from mkbench.engine.trial import Stage, Trial
from mkbench.runtime.plan import Plan
from mkbench.spec.checks import differing

ARENA_SLACK = {"cuda": 256 << 20, "cpu": 1 << 20}  # bytes that the gaps between buffers share


@dataclass(eq=False)
class Sampler:
    trial: Trial
    regime: str
    instance: Instance
    launches: int
    arena: Arena
    _gate_ns: int = Work.gate_ns
    _right: Outputs = field(default_factory=dict)  # on the device, where comparing is quick

    def sample_us(self, *, thorough: bool = False) -> float:
        """Times once and checks. A non-deterministic output is checked only when `thorough`."""
        instance = self.instance
        with instance.scattered(self.arena):
            work = work_of(instance, self.regime, self.launches)
            work.gate_ns = self._gate_ns
            if self.regime == "chain" and instance.device.kind == "cuda":
                work.run()  # a graph's first replay also uploads it
            instance.poison()
            sample = instance.device.sample_us(work)
            self._gate_ns = work.gate_ns
            got = instance.outputs_in_place()
            if thorough or (instance.lane.deterministic and differing(self._right, got)):
                right = {name: each.to(instance.case.home) for name, each in self._right.items()}
                require_right(instance, work.run, instance.outputs(), right, Poison.NAN)
                self._right = self._right or {name: each.clone() for name, each in got.items()}
            else:
                instance.require_no_damage()
        return sample


def arena_for(stage: Stage, *seed: object) -> Arena:
    return Arena(stage.device.memory, ARENA_SLACK[stage.device.kind], seed)


def samplers_for(
    stage: Stage, trial: Trial, plan: Plan, memory: Memory, arena: Arena, least_copies: int = 1
) -> list[Sampler]:
    """Makes a sampler for each regime, and takes a first sample, which checks and warms it."""
    device, regimes = stage.device, stage.sweep.regimes
    copies = max(least_copies, copies_for(device, memory.case.cold_bytes(plan), regimes))
    instance = Instance(plan, stage.compiler, memory, trial.scratch, copies)
    with instance.scattered(arena):
        lengths = {each: launches_for(device, each, copies, instance.action()) for each in regimes}
    samplers = [Sampler(trial, each, instance, lengths[each], arena) for each in regimes]
    for sampler in samplers:
        sampler.sample_us(thorough=True)
    return samplers
