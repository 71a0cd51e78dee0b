"""Launches a family's lanes in this process, for tests that need the outputs themselves."""

from functools import cache

from mkbench import Fixture
from mkbench.device.cuda import CudaDevice
from mkbench.engine.case import Case
from mkbench.engine.instance import Instance, Memory
from mkbench.runtime.compiler import Compiler
from mkbench.spec.loader import load_family
from mkbench.spec.sweep import Variant


@cache
def the_device():
    """Each would make its own stream the current one."""
    return CudaDevice(Compiler())


class Rig:
    def __init__(self, folder):
        self.folder, self.family = folder, load_family(folder).family
        self.compiler = Compiler()
        self.device = the_device()

    def case(self, seed=0, **shape):
        fixture = Fixture(self.family.inputs)
        return Case(self.family, "random data", fixture, shape, seed, self.device.memory)

    def plan(self, case, lane, **knobs):
        return case.plan(Variant(lane, knobs), self.folder, self.device.gpu)

    def bind(self, case, plan):
        return Instance(plan, self.compiler, Memory(self.device, case), {})

    def outputs(self, case, lane, **knobs):
        instance = self.bind(case, self.plan(case, lane, **knobs))
        return instance.launch(instance.action())
