"""A plan bound to memory, ready to launch."""

import struct
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mkbench.device.base import Action, Device, in_order
from mkbench.device.buffers import GUARD_BYTES, Buffer, InputBuffer, layout, poison
from mkbench.device.compiler import Compiler
from mkbench.run.case import Case
from mkbench.run.plan import Plan, Wrong, map_args, stamps_of
from mkbench.spec.steps import STAMP_COLUMNS, Call, Launch, Out, Scratch, Stamps


@dataclass
class Memory:
    """The inputs of one case on the device. Lanes that pass the same tensor share its copies."""

    device: Device
    case: Case
    guard_bytes: int = GUARD_BYTES
    _inputs: dict[tuple[int, int], InputBuffer] = field(default_factory=dict)

    def input(self, tensor: Tensor, copies: int) -> InputBuffer:
        copies = 1 if self.case.is_hot(tensor) else copies
        if (key := (id(tensor), copies)) not in self._inputs:
            self._inputs[key] = InputBuffer(tensor, self.device.memory, copies, self.guard_bytes)
        return self._inputs[key]

    def new(self, shape: tuple[int, ...], dtype: torch.dtype, copies: int = 1) -> Buffer:
        return Buffer(layout(shape, dtype), self.device.memory, copies, self.guard_bytes)


class Instance:
    def __init__(
        self,
        plan: Plan,
        compiler: Compiler,
        memory: Memory,
        scratch: dict[Scratch, Buffer],
        copies: int = 1,
        stamped_launches: int = 0,
    ) -> None:
        """`scratch` outlives the instance, so that what one case leaves there meets the next."""
        self.plan, self.copies, self.memory = plan, copies, memory
        self._kernels = plan.kernels(compiler)
        self.inputs = {id(tensor): memory.input(tensor, copies) for tensor in plan.tensors}
        self._own: dict[Out | Scratch, Buffer] = {}
        for arg in plan.args:
            if isinstance(arg, Scratch) and arg not in scratch:
                scratch[arg] = memory.new(arg.shape, arg.dtype)
                scratch[arg].data.zero_()
            if isinstance(arg, Out | Scratch) and arg not in self._own:
                self._own[arg] = scratch.get(arg) or memory.new(arg.shape, arg.dtype)  # type: ignore[arg-type]
        self.stamps = {
            launch: memory.new((stamps.units, STAMP_COLUMNS), torch.int64, stamped_launches)
            for launch in self._kernels
            if stamped_launches and (stamps := stamps_of(launch))
        }

    @property
    def hot(self) -> list[InputBuffer]:
        return [each for each in self.inputs.values() if self.memory.case.is_hot(each.source)]

    def action(self, turn: int = 0) -> Action:
        """All the steps, on the copy of the cold inputs whose turn it is."""
        actions = [
            self._call(step, turn) if isinstance(step, Call) else self._launch(step, turn)
            for step in self.plan.steps
        ]
        return actions[0] if len(actions) == 1 else in_order(actions)

    def poison(self, *, finite: bool) -> None:
        for arg, buffer in self._own.items():
            if isinstance(arg, Out):
                poison(buffer, finite=finite)

    def outputs(self) -> dict[str, Tensor]:
        return {
            arg.name: buffer.tensor().to(self.memory.case.home, copy=True)
            for arg, buffer in self._own.items()
            if isinstance(arg, Out)
        }

    def require_no_damage(self) -> None:
        """Looks at every buffer before it raises, since looking also mends what lanes share."""
        inputs = [(self.memory.case.name_of(each.source), each) for each in self.inputs.values()]
        others = [(repr(arg.name), buffer) for arg, buffer in self._own.items()]
        others += [("the stamps", buffer) for buffer in self.stamps.values()]
        damage = [f"it changed {name}" for name, buffer in inputs if buffer.was_changed()]
        for name, buffer in (*inputs, *others):
            if where := buffer.broken_guard():
                damage.append(f"it wrote {where} of {name}")
        if damage:
            raise Wrong(damage[0])

    def _buffer(self, arg: Any) -> Buffer | None:
        if isinstance(arg, Tensor):
            return self.inputs[id(arg)]
        return self._own[arg] if isinstance(arg, Out | Scratch) else None

    def _call(self, call: Call, turn: int) -> Action:
        def bound(arg: Any) -> Any:
            buffer = self._buffer(arg)
            return buffer.tensor(turn) if buffer else arg

        return partial(call.function, *map_args(bound, call.args))

    def _launch(self, launch: Launch, turn: int) -> Action:
        def address(arg: Any) -> bytes:
            buffer = self.stamps.get(launch) if isinstance(arg, Stamps) else self._buffer(arg)
            return struct.pack("<Q", buffer.address(turn) if buffer else 0)

        kernel = self._kernels[launch]
        cast = zip(launch.args, kernel.arguments, strict=True)
        arguments = [address(arg) if value is None else value for arg, value in cast]
        return self.memory.device.launcher(launch, kernel.cubin, arguments)
