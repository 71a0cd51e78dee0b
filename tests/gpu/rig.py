"""Launches a family's lanes in this process, for tests that need the outputs themselves.

As a program it checks cells with no guards around their buffers, so that compute-sanitizer sees
the true end of each: python -m tests.gpu.rig FOLDER '[[shape, lane, knobs], ...]'
"""

import json
import sys
from pathlib import Path

from mkbench import Fixture
from mkbench.device.buffers import GUARD_BYTES
from mkbench.device.compiler import Compiler
from mkbench.device.cuda import CudaDevice
from mkbench.run.case import Case
from mkbench.run.exactness import verify
from mkbench.run.instance import Instance, Memory
from mkbench.run.plan import make_plan
from mkbench.spec.loader import load_family
from mkbench.spec.sweep import Variant


class Rig:
    def __init__(self, folder, guard_bytes=GUARD_BYTES):
        self.folder, self.family = folder, load_family(folder).family
        self.compiler, self.guard_bytes = Compiler(), guard_bytes
        self.device = CudaDevice(self.compiler)

    def case(self, seed=0, **shape):
        fixture = Fixture(self.family.inputs)
        return Case(self.family, "random data", fixture, shape, seed, self.device.memory)

    def plan(self, case, lane, **knobs):
        return make_plan(case, Variant(lane, knobs), self.folder, self.device.gpu)

    def bind(self, case, plan):
        return Instance(plan, self.compiler, Memory(self.device, case, self.guard_bytes), {})

    def outputs(self, case, lane, **knobs):
        instance = self.bind(case, self.plan(case, lane, **knobs))
        instance.poison(finite=False)
        instance.action()()
        return instance.outputs()


if __name__ == "__main__":
    rig = Rig(Path(sys.argv[1]), guard_bytes=0)
    for shape, lane, knobs in json.loads(sys.argv[2]):
        case = rig.case(**shape)
        instance = rig.bind(case, rig.plan(case, lane, **knobs))
        verify(instance, rig.family.lane(lane), instance.action(), launches=2)
        print("checked", shape, lane, knobs)
