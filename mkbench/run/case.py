"""One set of inputs for one shape, with its references. All lanes share it."""

import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mkbench.spec.family import Check, Family, Fixture, Lane, Named, call_with
from mkbench.spec.sweep import Shape


class Case:
    def __init__(
        self, family: Family, name: str, fixture: Fixture, shape: Shape, seed: int, on: torch.device
    ) -> None:
        self.family, self.name, self._check = family, name, fixture.check or family.check
        self.home = on if family.on_device else torch.device("cpu")
        own_seed = zlib.crc32(repr((seed, sorted(shape.items()), name)).encode())
        for seed_with in (torch.manual_seed, np.random.seed, random.seed):
            seed_with(own_seed)
        self.inputs = self._named(fixture.inputs, shape, "inputs")
        if absent := [name for name in family.hot if name not in self.inputs]:
            raise ValueError(f"`hot` names {absent[0]!r}, which is not an input")
        self._versions = self._current_versions()
        self._wanted: dict[Callable[..., Named], Named] = {}

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: each for name, each in self.inputs.items() if isinstance(each, Tensor)}

    def is_hot(self, tensor: Tensor) -> bool:
        """A view of a hot input is hot. A repacked copy is not."""
        hot = (each for name, each in self.tensors.items() if name in self.family.hot)
        storage = tensor.untyped_storage().data_ptr()
        return any(each.untyped_storage().data_ptr() == storage for each in hot)

    def name_of(self, tensor: Tensor) -> str:
        names = (f"input {name!r}" for name, each in self.tensors.items() if each is tensor)
        return next(names, f"an input of shape {tuple(tensor.shape)}")

    def want(self, lane: Lane) -> Named:
        reference = lane.reference or self.family.reference
        if reference not in self._wanted:
            self._wanted[reference] = self._named(reference, self.inputs, "a reference")
        return self._wanted[reference]

    def check(self, lane: Lane) -> Check:
        # A fixture's check holds a lane to the family's reference, so not one that has its own.
        return lane.check or (self.family.check if lane.reference else self._check)

    def require_unchanged(self, by: str) -> None:
        versions, self._versions = self._versions, self._current_versions()
        if changed := [name for name in versions if versions[name] != self._versions[name]]:
            raise ValueError(f"{by} changed input {changed[0]!r} in place")

    def _current_versions(self) -> dict[str, int]:
        return {name: tensor._version for name, tensor in self.tensors.items()}

    def _named(self, function: Callable[..., Any], arguments: Named, what: str) -> Named:
        with self.home:
            made = call_with(function, arguments)
        if not isinstance(made, dict):
            raise TypeError(f"{what} must be a dict by name, not {type(made).__name__}")
        return {k: v.to(self.home) if isinstance(v, Tensor) else v for k, v in made.items()}


def fixtures_of(family: Family) -> Iterator[tuple[str, Fixture]]:
    """At least two, so that scratch always meets fresh inputs. The last is the one to time."""
    yield from family.fixtures.items() or [("other random data", Fixture(family.inputs))]
    yield "random data", Fixture(family.inputs)
