"""Turns a compiled plan into plain data, or says why C cannot launch it."""

import math
import struct
from dataclasses import replace
from typing import Any

from torch import Tensor

from mkbench.export import model
from mkbench.export.model import Argument, Buffer, Descriptor, Exported, Kernel, Pointer
from mkbench.runtime.casting import Packed
from mkbench.runtime.plan import name_of
from mkbench.runtime.program import Program
from mkbench.runtime.slots import Slots, extent_bytes
from mkbench.runtime.tensor_map import Tiling, enumerations
from mkbench.spec.buffers import Stamps
from mkbench.spec.family import Named, layout_of
from mkbench.spec.operands import type_name
from mkbench.spec.pointers import Address
from mkbench.spec.steps import Launch, Step, Unsupported, Value, dimensions
from mkbench.spec.sweep import Shape, value_text


class Described:
    """A plan with its buffers named. `tensors` has the contents of all but the outputs."""

    def __init__(self, program: Program, inputs: Named) -> None:
        self._program, self._inputs, plan = program, inputs, program.plan
        given = {name: each for name, each in inputs.items() if isinstance(each, Tensor)}
        self._slots = slots = Slots(plan, [*given.values()])
        used = {where.slot for each in plan.tensors if (where := slots.of(each))}
        self.written = {
            where.slot: each.name for each in plan.in_place if (where := slots.of(each))
        }
        self.buffers: dict[int, Buffer] = {}
        self.tensors: dict[str, Tensor] = {}
        for slot, (name, tensor) in enumerate(given.items()):
            if slot in used:
                self._add(slot, name, model.INPUT, tensor)
        for count, tensor in enumerate(slots.made):
            name = "packed" + f"_{count + 1}" * (count > 0)
            self._add(slots.first_made + count, name, model.PACKED, tensor)
        for slot, out in enumerate(slots.outs, slots.first_out):
            self.buffers[slot] = _buffer(out.name, model.OUTPUT, out, out.strides)
        if len({each.name for each in self.buffers.values()}) < len(self.buffers):
            raise Unsupported("two of its inputs and outputs have the same name")

    def exported(self, shape: Shape) -> Exported:
        plan, slots = self._program.plan, self._slots
        steps = tuple(map(self._step, plan.steps))
        knobs = plan.variant.knobs | {k: v for step in plan.steps for k, v in step.knobs.items()}
        plain = {name: each for name, each in self._inputs.items() if isinstance(each, Value)}
        scratch = slots.lasting_bytes + slots.temporary_bytes
        return Exported(shape, knobs, (*self.buffers.values(),), (), plain, scratch, steps)

    def _add(self, slot: int, name: str, role: str, tensor: Tensor) -> None:
        if slot in self.written:
            name, role = (name if role == model.INPUT else self.written[slot]), model.IN_OUT
        buffer = _buffer(name, role, tensor, None if tensor.is_contiguous() else tensor.stride())
        self.buffers[slot] = replace(buffer, layout=layout_of(tensor))
        self.tensors[name] = tensor

    def _step(self, step: Step) -> model.Step:
        if not isinstance(step, Launch):
            kind = type(step).__name__
            raise Unsupported(f"{name_of(step)} is a {kind}, and only a Launch has a form in C")
        cubin, symbols = self._program.cubins[step], self._program.symbols[step]
        if any(not isinstance(each, Packed) or each.holes for each in symbols.values()):
            raise Unsupported(f"a symbol of {step.kernel} holds a buffer or its address")
        room = self._program.plan.gpu.shared_per_block - cubin.static_shared_bytes
        return model.Step(
            Kernel(step.kernel, cubin.symbol, cubin.sha256, cubin.path.read_bytes(), room),
            *(dimensions(step.grid), dimensions(step.block), dimensions(step.cluster)),
            int(step.shared_bytes),
            bool(step.pdl),
            bool(step.cooperative),
            step.carveout,
            tuple(map(self._argument, step.args, self._program.values[step])),
            tuple((name, each.data) for name, each in symbols.items()),
        )

    def _argument(self, given: Any, packed: Packed) -> Argument:
        holes = tuple(
            (at, self._hole(each)) for at, each in packed.holes if not isinstance(each, Stamps)
        )
        return Argument(
            packed.data, holes, shown=value_text(given) if isinstance(given, Value) else ""
        )

    def _hole(self, hole: Any) -> Pointer | Descriptor:
        if isinstance(hole, Tiling):
            kind, swizzle, promotion, fill = (each.value for each in enumerations(hole))
            sizes = (hole.shape, hole.stride_bytes, hole.box, hole.element_strides)
            return Descriptor(
                self._pointer(Address(hole.given.buffer)), kind, *sizes, swizzle, promotion, fill
            )
        if not isinstance(hole, Address):
            raise Unsupported("an argument is a table in device memory, as Pointers makes")
        return self._pointer(hole)

    def _pointer(self, address: Address) -> Pointer:
        slots, where = self._slots, self._slots.of(address.buffer)
        assert where
        offset = where.offset + address.offset * int(address.buffer.dtype.itemsize)
        if where.slot in self.buffers:
            return Pointer(self.buffers[where.slot].name, offset)
        return Pointer(None, offset + slots.lasting_bytes * (where.slot == slots.temporary))


def with_number(first: Exported, second: Exported, name: str) -> Exported:
    """Makes a float input the caller's, if two plans with other values of it only pass it on."""
    values, steps = (first.fixed[name], second.fixed[name]), []
    for own, other in zip(first.steps, second.steps, strict=False):
        arguments = []
        for pair in zip(own.arguments, other.arguments, strict=False):
            form = {4: "<f", 8: "<d"}.get(len(pair[0].data))
            is_it = form and all(
                a.data == struct.pack(form, v) for a, v in zip(pair, values, strict=True)
            )
            if not is_it and not pair[0].number and pair[0].data != pair[1].data:
                return first
            arguments.append(Argument(bytes(len(pair[0].data)), number=name) if is_it else pair[0])
        if replace(own, arguments=()) != replace(other, arguments=()):
            return first
        steps.append(replace(own, arguments=tuple(arguments)))
    if len(first.steps) != len(second.steps) or steps == [*first.steps]:
        return first
    fixed = {key: value for key, value in first.fixed.items() if key != name}
    return replace(first, steps=tuple(steps), numbers=(*first.numbers, name), fixed=fixed)


def _buffer(name: str, role: str, like: Any, strides: tuple[int, ...] | None) -> Buffer:
    shape, size = tuple(like.shape), like.dtype.itemsize
    nbytes = extent_bytes(shape, strides, size) if strides else math.prod(shape) * size
    return Buffer(name, role, type_name(like.dtype), shape, strides and tuple(strides), nbytes)
