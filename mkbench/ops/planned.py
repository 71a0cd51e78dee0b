"""Plans a lane of any family for a caller's tensors, and runs it on tensors like those."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mkbench.ops import planning
from mkbench.ops.shapes import Form, Shapes
from mkbench.ops.shortcut import Shortcut
from mkbench.ops.stand_ins import Read, Watch
from mkbench.runtime.card import Card
from mkbench.runtime.memo import remembered, versions
from mkbench.runtime.plan import Plan
from mkbench.runtime.slots import Slots
from mkbench.runtime.standalone import Runner, allocated
from mkbench.spec.buffers import InOut, Out
from mkbench.spec.family import Named, call_with
from mkbench.spec.loader import Loaded
from mkbench.spec.steps import Call
from mkbench.spec.sweep import Variant
from mkbench.spec.table import Table, with_winner

_CPU = torch.device("cpu")
# Gives the tensor that the lane may read for an input. It is told how to make one of the caller's.
StandIn = Callable[[str, Callable[[Tensor], Tensor]], Tensor]


@dataclass(frozen=True)
class Draft:
    """A plan, and what it does with the tensors that it was made for."""

    plan: Plan
    given: dict[str, Tensor]
    outs: list[Out | InOut]  # that a call allocates
    written: dict[str, str]  # the inputs that it changes, by their InOuts' names


@dataclass(frozen=True)
class Planned:
    strides: dict[str, tuple[int, ...]]  # that each tensor must have
    names: list[str]  # of the outputs that `launch` gives
    written: dict[str, str]
    launch: Callable[[Named, list[Tensor], bool], list[Tensor]]
    made: list[Tensor]
    runner: Runner | None  # behind `launch`, unless the reference is

    def shortcut(self, given: list[Tensor]) -> Shortcut | None:
        """Gives one for tensors that need no copy, if the lane writes none of them."""
        usable = not self.written and all(map(_is_laid_out, given, self.strides.values()))
        return Shortcut(self.runner, given) if self.runner and usable else None

    def run(self, inputs: Named) -> dict[str, Tensor]:
        given, copies = [], {}
        for name, strides in self.strides.items():
            each = inputs[name]
            if not _is_laid_out(each, strides):
                each = copies[name] = _laid_out(each, strides, each.device)
            given.append(each)
        outputs = dict(zip(self.names, self.launch(inputs, given, bool(copies)), strict=True))
        for output, name in self.written.items():
            if name in copies:
                inputs[name].detach().copy_(copies[name])
            torch.autograd.graph.increment_version(inputs[name])
            outputs[output] = inputs[name]
        return outputs


class Planner:
    def __init__(
        self, loaded: Loaded, variant: Variant, winners: Table | None, on_disk: bool
    ) -> None:
        """A family is `on_disk` if its folder holds all of its code."""
        self.loaded, self.variant, self._winners = loaded, variant, winners
        self.title = f"{loaded.outline.name} {variant}"
        self.read: set[str] = set()  # the inputs on whose contents a plan has depended
        parameters = inspect.signature(loaded.family.lane(variant.lane).steps).parameters.values()
        self._shapes = Shapes(loaded, any(each.kind is each.VAR_KEYWORD for each in parameters))
        self._code = versions(loaded.folder.glob("*.py")) if on_disk else None

    def planned(self, inputs: Named, stand_in: StandIn) -> Planned:
        with planning.plain_errors(self.title, self.loaded.folder):
            card = planning.card_of(planning.device_of(tensors_of(inputs)))
            with planning.entered(card), torch.inference_mode(False), torch.no_grad():
                capturing = bool(card and torch.cuda.is_current_stream_capturing())
                found = self.draft(inputs, _not_in_a_graph if capturing else stand_in, card)
                plan, given = found.plan, [*found.given.values()]
                made = Slots(plan, given).made
                if capturing and made:
                    _not_in_a_graph()
                runner = None
                if card or not plan.needs_gpu:
                    runner = planning.runner_of(plan, given, card)
                    launch, made = partial(_launch, runner), runner.made
                else:
                    launch = partial(self._by_reference, found)
                if card and made:  # so that any stream may use them
                    torch.cuda.current_stream().synchronize()
        strides = {name: each.stride() for name, each in found.given.items()}
        return Planned(
            strides, [out.name for out in found.outs], found.written, launch, made, runner
        )

    def draft(self, inputs: Named, stand_in: StandIn, card: Card | None) -> Draft:
        """Plans on tensors with no contents, and again with any that the lane wants to read."""
        family, gpu = self.loaded.family, planning.gpu_of(card)
        form = self._form_of(inputs)
        variant = with_winner(
            self.variant, self._winners, gpu, form.shape, self.loaded.outline.defaults
        )
        home = card.device if card and family.on_device else _CPU  # as the harness has it
        empty = {
            name: _empty(each, form.strides.get(name)) for name, each in tensors_of(inputs).items()
        }
        while True:
            read = {
                name: stand_in(name, partial(_readable, empty[name].stride(), home))
                for name in self.read & {*empty}
            }
            try:
                with Watch(empty, home):
                    plan = planning.plan_of(self.loaded, variant, inputs | empty | read, gpu)
                self._require_arguments(plan, empty, read)
            except Read as wanted:
                self.read.update(wanted.args)
            else:
                return _draft(plan, empty | read)

    def _require_arguments(self, plan: Plan, empty: Named, read: Named) -> None:
        """A Call's function may hold a weight itself, where it should take it as an argument."""
        changing = self.loaded.family.changing
        if changing and any(isinstance(step, Call) for step in plan.steps):
            slots = Slots(plan, [*(empty | read).values()])
            passed = {where.slot for each in plan.tensors if (where := slots.of(each))}
            unseen = [name for slot, name in enumerate(empty) if slot not in passed]
            if held := [name for name in unseen if name not in changing and name not in read]:
                raise Read(*held)

    def _form_of(self, inputs: Named) -> Form:
        if knobs := [k for k in inputs if k in self.loaded.outline.lanes[self.variant.lane].knobs]:
            raise ValueError(f"{knobs[0]} is a knob, so give it to mkbench.op and not to the call")
        work_out = partial(self._shapes.form_of, inputs)
        if shape_of := self.loaded.family.shape_of:
            form = Form(dict(call_with(shape_of, inputs)), {})
        elif self._code:  # the first draw on the meta device takes a second
            kinds = planning.kinds_of(inputs)
            form = remembered(Form, (self._code, self.variant.lane, kinds), work_out)
        else:
            form = work_out()
        planning.validate(self.loaded, form.shape)
        return form

    def _by_reference(
        self, found: Draft, inputs: Named, given: list[Tensor], fresh: bool
    ) -> list[Tensor]:
        """Does on the CPU what a lane needs a GPU for."""
        family, own = self.loaded.family, dict(zip(found.given, given, strict=True))
        with planning.plain_errors(self.title, self.loaded.folder), torch.no_grad():
            reference = family.lane(self.variant.lane).reference or family.reference
            with torch.autocast("cpu", enabled=False):
                want = call_with(reference, inputs | {k: v.detach() for k, v in own.items()})
            outputs = {out.name: allocated(out, _CPU) for out in found.outs}
            written = {output: own[name] for output, name in found.written.items()}
            for name, each in (outputs | written).items():
                if getattr(want.get(name), "shape", None) != each.shape:
                    raise ValueError(
                        f"it needs a GPU, since the reference gives no {name} like its own"
                    )
                each.copy_(want[name])
        return [*outputs.values()]


def tensors_of(inputs: Named) -> dict[str, Tensor]:
    return {name: each for name, each in inputs.items() if isinstance(each, Tensor)}


def _launch(runner: Runner, inputs: Named, given: list[Tensor], fresh: bool) -> list[Tensor]:
    return runner(given, 0, fresh)


def _draft(plan: Plan, given: dict[str, Tensor]) -> Draft:
    slots, names = Slots(plan, [*given.values()]), [*given]
    places = ((each.name, slots.of(each)) for each in plan.in_place)
    written = {
        name: names[where.slot] for name, where in places if where and where.slot < len(names)
    }
    return Draft(plan, given, [*slots.outs, *slots.started, *plan.returned], written)


def _empty(like: Tensor, strides: tuple[int, ...] | None) -> Tensor:
    if strides:
        return torch.empty_strided(like.shape, strides, dtype=like.dtype, device="meta")
    return torch.empty(like.shape, dtype=like.dtype, device="meta")


def _is_laid_out(tensor: Tensor, strides: tuple[int, ...]) -> bool:
    aligned = not tensor.data_ptr() % planning.ALIGNMENT
    return aligned and tensor.stride() == strides and not (tensor.is_conj() or tensor.is_neg())


def _laid_out(tensor: Tensor, strides: tuple[int, ...], device: torch.device) -> Tensor:
    made = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=device)
    return made.copy_(tensor.detach())


def _readable(strides: tuple[int, ...], home: torch.device, tensor: Tensor) -> Tensor:
    """Gives the contents in a tensor of its own, so that the caller's may go when it is dropped."""
    usable = tensor.device == home and _is_laid_out(tensor, strides)
    return tensor.detach() if usable else _laid_out(tensor, strides, home)


def _not_in_a_graph(*_: object) -> Tensor:
    raise ValueError("it prepares tensors for this call, so make the call once before capturing it")
