"""Binds a plan to the harness's guarded buffers, so that it can be launched and inspected."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from mkbench.device.base import Device, in_order
from mkbench.device.buffers import (
    GUARD_BYTES,
    Arena,
    Buffer,
    InOutBuffer,
    InputBuffer,
    OutputBuffer,
    Poison,
    poison,
)
from mkbench.engine.case import Case, Wrong
from mkbench.engine.in_place import InPlace
from mkbench.engine.returned import Returned
from mkbench.runtime.compiler import Compiler
from mkbench.runtime.plan import Plan, stamps_of
from mkbench.runtime.program import Action, Bound, Program
from mkbench.spec.buffers import STAMP_COLUMNS, InOut, Out, Scratch, Stamps
from mkbench.spec.checks import as_bytes
from mkbench.spec.steps import Launch, Step

Outputs = dict[str, Tensor]


@dataclass
class Memory:
    """The inputs of one case on the device. Lanes that pass the same tensor share its copies."""

    device: Device
    case: Case
    guard_bytes: int = GUARD_BYTES
    _inputs: dict[tuple[int, int, Case | None], InputBuffer] = field(default_factory=dict)
    _others: dict[tuple[int, Case], Tensor | None] = field(default_factory=dict)

    def input(self, tensor: Tensor, copies: int, other: Case | None = None) -> InputBuffer:
        """With an `other` case, every second copy holds that one's contents, if they differ."""
        second = self.contents(tensor, other) if other else None
        copies = 1 if self.case.is_hot(tensor) else copies
        if second is not None:
            copies += copies % 2
        if (key := (id(tensor), copies, None if second is None else other)) not in self._inputs:
            buffer = InputBuffer(tensor, self.device.memory, copies, self.guard_bytes)
            buffer.hides_writes = self.case.may_change(tensor)
            if second is not None:
                self.device.write([buffer.hold(torch.stack([buffer.values, second]))])
            self._inputs[key] = buffer
        return self._inputs[key]

    def contents(self, tensor: Tensor, other: Case) -> Tensor | None:
        """Gives the bytes that a plan's tensor has in another case, unless they are its own."""
        if (key := (id(tensor), other)) not in self._others:
            found = self.case.bytes_in(other, tensor)
            self._others[key] = None if found is None else found.to(self.device.memory)
        return self._others[key]

    def carried_to(self, case: Case, tensors: Iterable[Tensor]) -> "Memory":
        """Makes the memory of another case, and keeps the copies of these tensors for it."""
        wanted = set(map(id, tensors))
        kept = {key: buffer for key, buffer in self._inputs.items() if key[0] in wanted}
        return Memory(self.device, case, self.guard_bytes, kept)

    def new(self, shape: tuple[int, ...], dtype: torch.dtype, copies: int = 1) -> Buffer:
        like = torch.empty(shape, dtype=dtype, device="meta")
        return Buffer(like, self.device.memory, copies, self.guard_bytes)

    def output(self, out: Out) -> Buffer:
        like = torch.empty(out.shape, dtype=out.dtype, device="meta")
        if out.strides or out.offset:
            like = like.as_strided(out.shape, out.strides or like.stride(), out.offset)
        return OutputBuffer(like, self.device.memory, self.guard_bytes)


class Instance:
    def __init__(
        self,
        plan: Plan,
        compiler: Compiler,
        memory: Memory,
        scratch: dict[Scratch, Buffer],
        copies: int = 1,
        stamped_launches: int = 0,
        other: Case | None = None,
    ) -> None:
        """`scratch` outlives the instance, so that what one case leaves there meets the next.

        With an `other` case, odd turns launch on that one's contents. `copies` is then 1 or even.
        """
        self.plan, self.compiler, self.copies, self.memory = plan, compiler, copies, memory
        self.case, self.device = memory.case, memory.device  # `case` is what it serves at present
        self.other = other
        self.lane = self.case.family.lane(plan.variant.lane)
        self.program = Program(plan, compiler)
        self.in_place = InPlace(plan, memory)
        read_only = (tensor for tensor in plan.tensors if not self.in_place.name_of(tensor))
        self.inputs = {id(tensor): memory.input(tensor, copies, other) for tensor in read_only}
        self.outs: dict[str, Buffer] = {}
        self.scratch: dict[str, Buffer] = {}
        for arg in (*plan.args, *plan.returned):
            if isinstance(arg, Out) and arg.name not in self.outs:
                self.outs[arg.name] = memory.output(arg)
            elif isinstance(arg, Scratch):
                if arg not in scratch:
                    scratch[arg] = memory.new(arg.shape, arg.dtype)
                    scratch[arg].data.zero_()
                self.scratch[arg.name] = scratch[arg]
        temporary = {arg for arg in plan.args if isinstance(arg, Scratch) and arg.temporary}
        self._temporary = [scratch[arg] for arg in temporary]
        self._returned = Returned(self.outs, [*self.inputs.values(), *self.writable.values()])
        self.stamps = {
            launch: memory.new((stamps.units, STAMP_COLUMNS), torch.int64, stamped_launches)
            for launch in plan.jobs
            if stamped_launches and isinstance(launch, Launch) and (stamps := stamps_of(launch))
        }
        self._bound = self._bound_to_spares = self._bind(self.writable)

    def _bind(self, writable: dict[str, Buffer]) -> Bound:
        inputs, in_place, stamped = self.inputs, self.in_place, self.stamps

        def place_of(arg: Any, step: Step) -> Buffer | None:
            """Finds an argument's buffer. With `self` it would make a cycle that holds memory."""
            if isinstance(arg, Tensor):
                return writable[name] if (name := in_place.name_of(arg)) else inputs[id(arg)]
            if isinstance(arg, Stamps) and isinstance(step, Launch):
                return stamped.get(step)
            return writable[arg.name] if isinstance(arg, Out | InOut | Scratch) else None

        return self.program.bind(place_of, self.device)

    def make_spares(self, cold_copies: int, hot_copies: int) -> None:
        """Adds the copies of its InOut buffers on which launches are timed but not checked."""
        self.in_place.make_spares(cold_copies, hot_copies)
        self._bound_to_spares = self._bind(self.writable | self.in_place.spares)

    @cached_property
    def hot(self) -> list[InputBuffer | InOutBuffer]:
        read: list[InputBuffer | InOutBuffer] = [*self.inputs.values()]
        read += self.in_place.checked.values()
        return [each for each in read if self.memory.case.is_hot(each.source)]

    @property
    def writable(self) -> dict[str, Buffer]:
        return {**self.outs, **self.in_place.checked, **self.scratch}

    def steps(self, turn: int = 0, *, spare: bool = False) -> list[Action]:
        """Makes each step's action, on the copy of the cold inputs whose turn it is."""
        bound = self._bound_to_spares if spare else self._bound
        return [self._returned.kept(step, bound.steps[step](turn)) for step in self.plan.steps]

    def action(self, turn: int = 0, *, spare: bool = False) -> Action:
        steps = self.steps(turn, spare=spare)
        return steps[0] if len(steps) == 1 else in_order(steps)

    def reset(self, turn: int = 0) -> None:
        """Gives its symbols and InOut buffers what a launch in this turn starts from."""
        self._bound.set_up()
        self.in_place.restore(self.other if self.other and turn % 2 else self.case)

    def poison(self, kind: Poison = Poison.NAN, turn: int = 0) -> None:
        for buffer in self.outs.values():
            poison(buffer, kind)
        self._returned.poison()
        self.reset(turn)

    def restore_inputs(self) -> None:
        self.device.write([rows for buffer in self.inputs.values() for rows in buffer.fresh()])

    def outputs_in_place(self) -> Outputs:
        self._returned.collect()
        return {k: buffer.tensor() for k, buffer in {**self.outs, **self.in_place.checked}.items()}

    def outputs(self) -> Outputs:
        copied = partial(Tensor.to, copy=True, memory_format=torch.contiguous_format)
        return {k: copied(v, self.case.home) for k, v in self.outputs_in_place().items()}

    def launch(
        self, run: Action, outs: Poison = Poison.NAN, shared: Poison | None = None
    ) -> Outputs:
        """Runs once on poisoned outputs and poisoned shared memory."""
        self.poison(outs)
        for each in self._temporary:
            poison(each, outs)
        self.device.fill_shared(shared or outs)
        run()
        self.device.synchronize()
        return self.outputs()

    @contextmanager
    def serving(self, case: Case) -> Iterator[None]:
        """Puts another case's contents at the addresses of the inputs, without planning again."""
        before, served = {each: each.held for each in self.inputs.values()}, self.case
        changed = []
        for buffer, held in before.items():
            contents = self.memory.contents(buffer.source, case)
            wanted = buffer.values if contents is None else contents
            if held.size(0) > 1 or held.data_ptr() != wanted.data_ptr():
                changed.append(buffer.hold(wanted[None]))
        self.device.write(changed)
        self.case = case
        try:
            yield
        finally:
            self.case = served
            self.device.write([b.hold(held) for b, held in before.items() if b.held is not held])

    @contextmanager
    def scattered(self, arena: Arena) -> Iterator[None]:
        """Moves every buffer to a new place, so actions from before are void. Scratch is kept."""
        buffers = [*self.inputs.values(), *self.writable.values(), *self.in_place.spares.values()]
        homes = [(each, each.memory, each.data) for each in self.scratch.values()]
        places = zip(buffers, arena.scatter([each.size for each in buffers]), strict=True)
        fresh = [rows for buffer, place in places for rows in buffer.moved_to(place)]
        self.device.write([*fresh, *(buffer.holding(contents) for buffer, _, contents in homes)])
        yield
        back = []  # out of the arena, before another lane's turn there
        for buffer, home, _ in homes:
            contents = buffer.data
            buffer.point_at(home)
            back.append(buffer.holding(contents))
        self.device.write(back)

    def require_no_damage(self, among: Sequence[Buffer] | None = None) -> None:
        """Looks at every buffer before it raises, since looking also mends what lanes share."""
        written = [*self.writable.items(), *self.in_place.spares.items()]
        if among is None:
            among = (*self.inputs.values(), *(each for _, each in written), *self.stamps.values())
        kept = [rows for buffer in among for rows in buffer.kept()]
        if not (self.device.any_differ(kept) or any(each.has_written_gaps() for each in among)):
            return
        inputs = [(self.memory.case.name_of(each.source), each) for each in self.inputs.values()]
        others = [(repr(name), buffer) for name, buffer in written]
        others += [("the stamps", buffer) for buffer in self.stamps.values()]
        damage = [f"it changed {name}" for name, buffer in inputs if buffer.was_changed()]
        for name, buffer in (*inputs, *others):
            if where := buffer.broken_guard():
                damage.append(f"it wrote {where} of {name}")
        raise Wrong(damage[0])


def digest(outputs: Outputs) -> str:
    hashed = hashlib.sha256()
    for tensor in outputs.values():
        hashed.update(as_bytes(tensor).cpu().numpy().data)
    return hashed.hexdigest()[:16]
