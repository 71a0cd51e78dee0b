"""The buffers that a lane both reads and writes.

A launch that is checked has one copy of each, which is restored first. The timed launches before
it work on spare copies, which are restored before each sample.
"""

from typing import TYPE_CHECKING

from torch import Tensor

from mkbench.device.buffers import Buffer, InOutBuffer, bytes_of
from mkbench.engine.case import Case
from mkbench.runtime.plan import Plan

if TYPE_CHECKING:
    from mkbench.engine.instance import Memory


class InPlace:
    def __init__(self, plan: Plan, memory: "Memory") -> None:
        self._memory = memory
        self.checked = {
            arg.name: InOutBuffer(
                bytes_of(arg.tensor, memory.device.memory), arg.tensor, memory.guard_bytes
            )
            for arg in plan.in_place
        }
        self.spares: dict[str, Buffer] = {}
        self._names = {id(arg.tensor): arg.name for arg in plan.in_place}

    def name_of(self, tensor: Tensor) -> str | None:
        return self._names.get(id(tensor))

    def make_spares(self, cold_copies: int, hot_copies: int) -> None:
        memory = self._memory
        for name, buffer in self.checked.items():
            copies = hot_copies if memory.case.is_hot(buffer.source) else cold_copies
            spare = Buffer(buffer.source, memory.device.memory, copies, memory.guard_bytes)
            self.spares[name] = spare

    @property
    def hot(self) -> list[str]:
        return [k for k, v in self.checked.items() if self._memory.case.is_hot(v.source)]

    def restore(self, case: Case) -> None:
        """Gives every copy the contents that it has in that case."""
        for name, buffer in self.checked.items():
            other = self._memory.contents(buffer.source, case)
            buffer.start_from(contents := buffer.values if other is None else other).write()
            if name in self.spares:
                self.spares[name].data.copy_(contents)
