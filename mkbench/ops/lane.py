"""Turns any lane of any family into a function on tensors."""

import inspect
import os
import threading
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench.errors import BadArgument, BadInput, unknown
from mkbench.ops import planning
from mkbench.ops.planned import Planned, Planner
from mkbench.ops.shortcut import Shortcut
from mkbench.spec.family import Family, Named
from mkbench.spec.loader import Loaded, load_family
from mkbench.spec.outline import AUTO, Field, outline
from mkbench.spec.steps import Value
from mkbench.spec.sweep import Variant, value_text
from mkbench.spec.table import winners_for
from mkbench.spec.target import find_target

# Torch's compiler hands only plain values to a function that it runs as it traces.
BY_KEY: "weakref.WeakValueDictionary[str, Op]" = weakref.WeakValueDictionary()


def op(family: str | os.PathLike[str] | Family, lane: str | None = None, **knobs: Any) -> "Op":
    """Gives a lane as a function of its inputs, which launches on torch's current stream.

    `family` is a shipped name, a folder, a sweep file or a Family, and `lane` defaults to the
    served one. Knobs that are not given come from `table=`, a table of winners, or else from the
    winners.json in the family's folder.
    """
    loaded, served = _load(family)
    lanes, lane = loaded.outline.lanes, lane or served
    if lane not in lanes:
        raise BadInput(f"{loaded.outline.name}: {unknown('lane', str(lane), lanes)}")
    table = knobs.pop("table", None)
    winners = winners_for(loaded.folder, loaded.outline.name, lane, table and Path(table))
    for name, value in knobs.items():
        if name not in lanes[lane].knobs:
            raise BadInput(f"lane {lane}: {unknown('knob', name, lanes[lane].knobs)}")
        _require_value(lanes[lane].knobs[name], value)
    return Op(Planner(loaded, Variant(lane, knobs), winners, not isinstance(family, Family)))


@dataclass
class _Weight:
    """One state of a caller's tensor, whose contents some plans depend on."""

    state: tuple[int, int]
    stand_in: Tensor  # which the lane is given every time, so that `once_per_input` knows it
    keys: set[object] = field(default_factory=set)  # of those plans


@dataclass(frozen=True)
class _Last:
    """A shortcut for a call like the last one. Its arguments are known by their places."""

    shortcut: Shortcut
    keywords: list[str]
    outputs: list[str]
    tensors: list[int]
    plain: list[tuple[int, object]]
    weights: list[tuple[int, int, tuple[int, int]]]  # with their ids and states

    @staticmethod
    def of(planned: Planned, inputs: Named, keywords: list[str], read: set[str]) -> "_Last | None":
        values, places = [*inputs.values()], {name: at for at, name in enumerate(inputs)}
        tensors = [places[name] for name in planned.strides]
        if not (shortcut := planned.shortcut([values[at] for at in tensors])):
            return None
        plain = [(at, each) for at, each in enumerate(values) if at not in tensors]
        own = (places[name] for name in planned.strides if name in read)
        weights = [(at, id(values[at]), _state(values[at])) for at in own]
        return _Last(shortcut, keywords, planned.names, tensors, plain, weights)

    def again(self, args: tuple[Any, ...], kwargs: Named) -> list[Tensor] | None:
        values = (*args, *kwargs.values()) if kwargs else args
        if len(values) != len(self.tensors) + len(self.plain) or [*kwargs] != self.keywords:
            return None
        for at, value in self.plain:
            if type(values[at]) is not type(value) or values[at] != value:
                return None
        for at, identity, state in self.weights:
            if id(values[at]) != identity or _state(values[at]) != state:
                return None
        return self.shortcut([values[at] for at in self.tensors])


class Op:
    """Returns the lane's output, or a dict of them by name if it has several."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self._positional = (
            planner,
            _positional(planner.loaded.family, planner.variant),
        )
        self._plans: dict[object, Planned] = {}
        self._weights: dict[int, _Weight] = {}  # by the id of the caller's tensor
        self.key = uuid.uuid4().hex
        BY_KEY[self.key] = self
        self.operators: dict[Any, Any] = {}  # that torch.compile has needed
        self._last: _Last | None = None
        self._previous: Callable[[], Planned | None] = lambda: None
        self._lock = threading.RLock()  # of planning

    def __repr__(self) -> str:
        return f"<mkbench.op {self.planner.title}({', '.join(self._positional)})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            from mkbench.ops.traced import traced  # which imports torch's compiler

            outputs = traced(self, self._named(args, kwargs))
        elif (last := self._last) and (made := last.again(args, kwargs)):
            return made[0] if len(made) == 1 else dict(zip(last.outputs, made, strict=True))
        else:
            planned = self._planned(inputs := self._named(args, kwargs))
            outputs = planned.run(inputs)
            if planned is self._previous():  # so calls that never recur do not pay for a guard
                self._last = _Last.of(planned, inputs, [*kwargs], self.planner.read)
            self._previous = weakref.ref(planned)
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def outputs(self, inputs: Named) -> dict[str, Tensor]:
        return self._planned(inputs).run(inputs)

    def packed(self, /, *args: Any, **kwargs: Any) -> list[Tensor]:
        """Gives the tensors that the lane makes of these inputs, as exported C code takes them."""
        return [*self._planned(self._named(args, kwargs)).made]

    def _named(self, args: tuple[Any, ...], kwargs: Named) -> Named:
        if not args:
            return kwargs
        inputs = dict(zip(self._positional, args, strict=False)) | kwargs
        if len(inputs) < len(args) + len(kwargs):
            listed = ", ".join(self._positional) or "only keywords"
            raise BadArgument(f"{self.planner.title} takes {listed}, and each of them once")
        return inputs

    def _planned(self, inputs: Named) -> Planned:
        try:
            planned = self._plans.get(self._key(inputs))
        except TypeError:
            kinds = "tensors, numbers, strings and tuples of the last two"
            raise BadArgument(f"{self.planner.title} takes {kinds}") from None
        if planned:
            return planned
        with self._lock:
            planned = self.planner.planned(inputs, partial(self._stand_in, inputs))
            planning.keep(self._plans, key := self._key(inputs), planned)
            for name in self.planner.read:
                if weight := self._weights.get(id(inputs.get(name))):
                    weight.keys.add(key)
        return planned

    def _key(self, inputs: Named) -> tuple[object, ...]:
        key: list[object] = []
        read = self.planner.read
        for name, each in inputs.items():
            if not isinstance(each, Tensor):
                key += name, type(each), each
                continue
            key += name, each.shape, each.dtype, each.device
            if name in read:
                key += id(each), _state(each)
        return tuple(key)

    def _stand_in(self, inputs: Named, name: str, make: Callable[[Tensor], Tensor]) -> Tensor:
        tensor = inputs[name]
        if not (known := self._weights.get(id(tensor))):
            weakref.finalize(tensor, _forget, weakref.ref(self), id(tensor))
        if not known or known.state != _state(tensor):
            self.forget(id(tensor))
            known = self._weights[id(tensor)] = _Weight(_state(tensor), make(tensor))
        return known.stand_in

    def forget(self, weight_id: int) -> None:
        """Drops a weight that has changed or is gone, with what was packed from it."""
        if weight := self._weights.pop(weight_id, None):
            self._last = None
            for key in weight.keys:
                self._plans.pop(key, None)


def _forget(owner: Callable[[], Op | None], weight_id: int) -> None:
    if alive := owner():
        alive.forget(weight_id)


def _state(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


def _load(family: str | os.PathLike[str] | Family) -> tuple[Loaded, str]:
    """Also names the served lane."""
    if isinstance(family, Family):  # whose sources lie beside the code that draws its inputs
        file = Path(getattr(getattr(family.inputs, "__code__", None), "co_filename", ""))
        folder = file.resolve().parent if file.is_file() else Path.cwd()
        return Loaded(folder, family, outline(folder.name, "", family)), next(iter(family.lanes))
    target = find_target(os.fspath(family))
    if target.pin:
        raise BadInput(f"{family} is of a pinned repository; check that out, and name its folder")
    loaded = load_family(target.folder)
    served = target.file.sections.get("served") if target.file else None
    return loaded, getattr(served, "text", None) or next(iter(loaded.family.lanes))


def _require_value(knob: Field, value: object) -> None:
    kinds = (*knob.kinds, *[int] * (float in knob.kinds))
    free = isinstance(value, Value) and not (knob.kinds or knob.choices)
    if not (free or type(value) in kinds or value in knob.choices or value == knob.default == AUTO):
        allowed = [*(kind.__name__ for kind in knob.kinds), *map(value_text, knob.choices)]
        raise BadInput(f"{knob.name} is {' or '.join(allowed) or 'a plain value'}, not {value!r}")


def _positional(family: Family, variant: Variant) -> list[str]:
    """Names the lane's inputs in order. If it takes **inputs, the family names them."""

    def parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
        return [*inspect.signature(function).parameters.values()]

    _, *own = parameters(family.lane(variant.lane).steps)
    if any(each.kind is each.VAR_KEYWORD for each in own):
        own = parameters(family.shape_of or family.reference) + own
    elif family.shape_of:  # which has every optional input
        known = {each.name for each in parameters(family.shape_of)}
        own = [each for each in own if each.default is each.empty or each.name in known]
    return [*dict.fromkeys(each.name for each in own if each.kind is each.POSITIONAL_OR_KEYWORD)]
