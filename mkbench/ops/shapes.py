"""Finds the shape fields for which a family would draw a caller's inputs, or refuses the inputs.

It draws them on the meta device, and sees which sizes move when it doubles each whole number.
"""

import itertools
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mkbench.spec.family import Named, call_with
from mkbench.spec.loader import Loaded
from mkbench.spec.operands import kind_of, type_name
from mkbench.spec.sweep import Shape, pairs_text

MOST_TRIED = 64  # combinations of the fields that are no sizes
Axis = tuple[str, int]  # of an input. A whole number has the axis -1.
_COUNT = ("", 0)  # stands for the number of inputs


@dataclass(frozen=True)
class Form:
    """What is known of a call's shape."""

    shape: Shape  # the fields that the inputs tell
    strides: dict[str, tuple[int, ...]]  # of the tensors that the family does not draw contiguous


@dataclass(frozen=True)
class _Drawn:
    sizes: dict[Axis, int]
    kinds: dict[str, object]  # a tensor's type and number of axes, a word or a switch, or None
    strides: dict[str, tuple[int, ...]]


class Shapes:
    def __init__(self, loaded: Loaded, takes_all: bool) -> None:
        """If the lane `takes_all` the inputs, however many, their number tells of the shape."""
        self._loaded, self._takes_all = loaded, takes_all
        self._drawn = cache(self._draw)

    def form_of(self, inputs: Named) -> Form:
        given, forms, complaints = self._described(inputs), [], []
        for start in itertools.islice(self._starts(), MOST_TRIED):
            try:
                forms.append(self._fitted(start, given, inputs))
            except ValueError as error:
                complaints.append(error)
        if not forms:
            raise complaints[0]
        alike = [form for form, same_words in forms if same_words] or [form for form, _ in forms]
        shared = alike[0].shape.items()
        agreed = {k: v for k, v in shared if all(each.shape.get(k) == v for each in alike)}
        return Form(agreed, alike[0].strides)

    def _starts(self) -> Iterator[Shape]:
        """Yields the first shape, with each value that the other fields than sizes may have."""
        outline = self._loaded.outline
        shapes = [outline.defaults | each for each in outline.shapes]
        values = {
            name: dict.fromkeys([*(s[name] for s in shapes if name in s), *field.choices])
            | dict.fromkeys([True, False] * (bool in field.kinds))
            for name, field in outline.fields.items()
            if field.choices or type(shapes[0].get(name)) in (str, bool)
        }
        for chosen in itertools.product(*values.values()):
            yield shapes[0] | dict(zip(values, chosen, strict=True))

    def _fitted(self, shape: Shape, given: _Drawn, inputs: Named) -> tuple[Form, bool]:
        """Also says whether the words and switches among the inputs are those that were drawn."""
        fields = self._loaded.outline.fields
        left = [name for name, v in shape.items() if type(v) is int and not fields[name].choices]
        first, second = self._of(shape), self._of(shape, seed=1)
        unsure = {axis for axis, size in first.sizes.items() if second.sizes.get(axis) != size}
        numbers: set[Axis] = set()  # that follow a field, and so are checked like sizes
        while True:
            slopes = {name: self._slopes(shape, name) for name in left}
            numbers.update(*slopes.values())
            own = (
                (name, axis)
                for name in left
                for axis in slopes[name]
                if axis in given.sizes and axis not in unsure
                if sum(axis in each for each in slopes.values()) == 1
            )
            if not (found := next(own, None)):
                break
            name, axis = found
            more = (given.sizes[axis] - self._of(shape).sizes[axis]) / slopes[name][axis]
            shape = shape | {name: int(shape[name]) + round(more)}
            left.remove(name)
        drawn = self._of(shape)
        unsure.update(*slopes.values())
        checked = [a for a in drawn.sizes if a not in unsure and (a[1] >= 0 or a in numbers)]
        known = {name: value for name, value in shape.items() if name not in left}
        _require_like(drawn, given, checked, inputs, known)
        strides = {
            name: each
            for name, each in drawn.strides.items()
            if name in inputs and all(a in checked for a in drawn.sizes if a[0] == name)
        }
        return Form(known, strides), given.kinds.items() <= drawn.kinds.items()

    def _slopes(self, shape: Shape, name: str) -> dict[Axis, Fraction]:
        """Says by how much each size grows with a field."""
        step, now = max(1, int(shape[name])), self._of(shape).sizes
        with suppress(ValueError):
            then = self._of(shape | {name: int(shape[name]) + step}).sizes
            moved = (axis for axis in now if then.get(axis, now[axis]) != now[axis])
            return {axis: Fraction(then[axis] - now[axis], step) for axis in moved}
        return {}

    def _of(self, shape: Shape, seed: int = 0) -> _Drawn:
        return self._drawn(tuple(shape.items()), seed)

    def _draw(self, fields: tuple[tuple[str, object], ...], seed: int) -> _Drawn:
        """Draws real tensors only for a family that looks at what it has drawn."""
        with suppress(Exception), _seeded(seed), torch.device("meta"):
            return self._described(call_with(self._loaded.family.inputs, dict(fields)))
        try:
            with _seeded(seed), torch.device("cpu"):
                return self._described(call_with(self._loaded.family.inputs, dict(fields)))
        except Exception as error:
            raise ValueError(
                f"the family has no inputs of shape {dict(fields)}: {error}"
            ) from error

    def _described(self, inputs: Named) -> _Drawn:
        described = _Drawn({_COUNT: len(inputs)} if self._takes_all else {}, {}, {})
        for name, each in inputs.items():
            described.kinds[name] = each if isinstance(each, str | bool) else None
            if isinstance(each, Tensor):
                described.sizes.update({(name, at): size for at, size in enumerate(each.shape)})
                described.kinds[name] = (each.dtype, each.dim())
                if not each.is_contiguous() and 0 not in each.stride():
                    described.strides[name] = each.stride()
            elif type(each) is int:
                described.sizes[name, -1] = each
        return described


def _require_like(
    drawn: _Drawn, given: _Drawn, checked: list[Axis], inputs: Named, shape: Shape
) -> None:
    where = f"at {pairs_text(shape)} " * bool(shape)
    for name, value in inputs.items():
        if name not in drawn.kinds:
            raise ValueError(
                f"{where}the family has no input {name}, only {', '.join(drawn.kinds)}"
            )
        axes, kind = [axis for axis in drawn.sizes if axis[0] == name], drawn.kinds[name]
        alike = kind == given.kinds[name] or not (
            isinstance(kind, tuple) or isinstance(value, Tensor)
        )
        if alike and all(drawn.sizes[a] == given.sizes.get(a) for a in axes if a in checked):
            continue
        sizes = ", ".join(str(drawn.sizes[axis]) if axis in checked else "any" for axis in axes)
        wanted = (
            f"{type_name(kind[0])} [{sizes}]" if isinstance(kind, tuple) else sizes or "no tensor"
        )
        found = kind_of(value) if isinstance(value, Tensor) else repr(value)[:60]
        advice = "a `shape_of` in the Family can allow more than it draws"
        raise ValueError(f"{where}{name} must be {wanted}, not {found}; {advice}")


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the generators that a family may draw from on the CPU, and then puts them back."""
    before = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
        torch.set_rng_state(before[2])
