"""One set of inputs for one shape, with its references. All lanes share it."""

import copy
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench.device.buffers import clone_with_gaps, span_bytes
from mkbench.engine import switches
from mkbench.engine.own_data import with_own_data
from mkbench.engine.seeding import seed_all
from mkbench.formats.narrowing import collected_warnings
from mkbench.runtime.plan import Plan, make_plan
from mkbench.spec.checks import differing
from mkbench.spec.family import Check, Family, Fixture, Lane, Named, call_with
from mkbench.spec.gpu import Gpu
from mkbench.spec.sweep import DataFile, Shape, Variant


class Wrong(Exception):
    """The lane gave a wrong answer, or did something that it must not."""


class InputsChanged(Exception):
    """The inputs were changed in place. All lanes share them, so the others need a fresh start."""


class Case:
    def __init__(
        self,
        family: Family,
        name: str,
        fixture: Fixture,
        shape: Shape,
        seed: int,
        on: torch.device,
        usual: switches.Switches | None = None,
    ) -> None:
        """The family's own code runs with the `usual` switches, whatever a lane has set."""
        self.family, self.name = family, name
        self._fixture, self._shape, self._seed = fixture, shape, seed
        self._switches = usual or switches.read()
        self._versions: dict[str, int]
        self.home = on if family.on_device else torch.device("cpu")
        self._start_drawing(seed)
        with collected_warnings() as self.warnings:
            self._take(self._named(fixture.inputs, shape, "inputs"))
        if sparse := [key for key, each in self.tensors.items() if each.layout != torch.strided]:
            raise TypeError(f"input {sparse[0]!r} is sparse; give its parts as dense tensors")
        for field, names in (("hot", family.hot), ("constrained", family.constrained)):
            if absent := [name for name in names if name not in self.inputs]:
                raise ValueError(f"`{field}` names {absent[0]!r}, which is not an input")

    def redrawn(self, draw: int) -> "Case":
        drawn = (self._fixture, self._shape, self._seed + 1 + draw, self.home, self._switches)
        return Case(self.family, self.name, *drawn)

    def next_inputs(self, draw: int) -> Named:
        """Draws the inputs of a later launch, by the family's `redraw` if it has one."""
        if not self.family.redraw:
            return self.redrawn(draw).inputs
        self._start_drawing(self._seed + 1 + draw)
        return self.inputs | self._named(self.family.redraw, self._shape | self.inputs, "`redraw`")

    def with_input(self, name: str, tensor: Tensor) -> "Case":
        return self.with_inputs({name: tensor})

    def with_inputs(self, changed: Named) -> "Case":
        other = copy.copy(self)
        other._take(self.inputs | changed)
        return other

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: each for name, each in self.inputs.items() if isinstance(each, Tensor)}

    def is_hot(self, tensor: Tensor) -> bool:
        """Says whether a tensor is a hot input or a view of one. A repacked copy is not hot."""
        return any(name in self.family.hot for name in self.names_of(tensor))

    @property
    def changing(self) -> Sequence[str]:
        return self.family.changing

    def may_change(self, tensor: Tensor) -> bool:
        """Says whether a tensor lies in a changing input, or in any if the family names none."""
        return any(name in self.changing or not self.changing for name in self.names_of(tensor))

    def bytes_in(self, other: "Case", tensor: Tensor) -> Tensor | None:
        """Gives the bytes of an input, or of a view of one, in a case that has other contents."""
        for name in self.names_of(tensor):
            own, new = self.inputs[name], other.inputs[name]
            if storage_of(new) != storage_of(own):
                start = tensor.data_ptr() - storage_of(own)
                empty = torch.empty(0, dtype=torch.uint8, device=new.device)
                return empty.set_(new.untyped_storage(), start, (span_bytes(tensor),), (1,))
        return None

    def plan(self, variant: Variant, folder: Path, gpu: Gpu) -> Plan:
        try:
            return make_plan(self.family.lane(variant.lane), self.inputs, variant, folder, gpu)
        finally:
            self.require_unchanged(by="the lane")

    def cold_bytes(self, plan: Plan) -> int:
        return sum(span_bytes(tensor) for tensor in plan.tensors if not self.is_hot(tensor))

    def needed_bytes(self, own_bytes: int) -> int:
        """Says how much a lane with so many cold bytes must read from memory."""
        total = sum(span_bytes(each) for each in self.tensors.values() if not self.is_hot(each))
        read = call_with(self.family.bytes_read, self.inputs) if self.family.bytes_read else total
        return min(own_bytes, total) * min(int(read), total) // max(total, 1)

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
        return lane.check or (not lane.reference and self._fixture.check) or self.family.check

    def fault(self, lane: Lane, got: Named) -> str | None:
        """Returns what the lane's check says of copies of the outputs, which it may change."""
        want = self.want(lane)
        try:
            with switches.switched_to(self._switches):
                fault = self.check(lane)({k: v.clone() for k, v in got.items()}, want, self.inputs)
        except AssertionError as failed:  # as from torch.testing.assert_close
            fault = " ".join(str(failed).split()) or "an assertion in the check failed"
        if fault == "" or not isinstance(fault, str | None):
            raise TypeError(f"a check returns None or a sentence, not {fault!r}")
        return fault

    def fault_after(self, lane: Lane, got: Named, right: Named) -> str | None:
        """Checks outputs, which a deterministic lane must repeat if `right` holds earlier ones."""
        changed = differing(right, got)
        if right and not changed:
            return None
        if fault := self.fault(lane, got):
            return fault
        if changed and lane.deterministic:
            return f"{changed[0]!r} has other bits than in launch 1 on the same inputs"
        return None

    def require_unchanged(self, by: str) -> None:
        versions, self._versions = self._versions, self._current_versions()
        if changed := [name for name in versions if versions[name] != self._versions[name]]:
            raise InputsChanged(f"{by} changed input {changed[0]!r} in place")

    def names_of(self, tensor: Tensor) -> list[str]:
        """Names the inputs in whose storage a tensor lies, even as an alias through numpy."""
        storages = {name: extent_of(each) for name, each in self.tensors.items()}
        start, own = tensor.data_ptr(), extent_of(tensor)
        same = [name for name, extent in storages.items() if extent and extent == own]
        inside = (start, start + span_bytes(tensor) - 1)
        return same or [
            name for name, extent in storages.items() if all(a in extent for a in inside)
        ]

    def _start_drawing(self, seed: int) -> None:
        own_seed = zlib.crc32(repr((seed, sorted(self._shape.items()), self.name)).encode())
        seed_all(own_seed)

    def _take(self, inputs: Named) -> None:
        self.inputs = inputs
        self.tested_checks: set[object] = set()
        self._versions = self._current_versions()
        self._wanted: dict[Callable[..., Named], Named] = {}

    def _current_versions(self) -> dict[str, int]:
        counted = {name: each for name, each in self.tensors.items() if not each.is_inference()}
        return {name: tensor._version for name, tensor in counted.items()}

    def _named(self, function: Callable[..., Any], arguments: Named, what: str) -> Named:
        with switches.switched_to(self._switches), self.home:
            made = call_with(function, arguments)
        if not isinstance(made, dict):
            raise TypeError(f"{what} must be a dict by name, not {type(made).__name__}")
        return {k: self._at_home(v) if isinstance(v, Tensor) else v for k, v in made.items()}

    def _at_home(self, tensor: Tensor) -> Tensor:
        tensor = tensor.resolve_conj()
        if tensor.device != self.home and tensor.layout == torch.strided:
            return clone_with_gaps(tensor, self.home)
        return tensor


def storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def extent_of(tensor: Tensor) -> range:
    """Gives the addresses of a tensor's storage."""
    return range(storage_of(tensor), storage_of(tensor) + tensor.untyped_storage().nbytes())


def fixtures_of(family: Family, data: Sequence[DataFile] = ()) -> dict[str, Fixture]:
    """Lists at least two fixtures, so that scratch meets fresh inputs. The last one is timed."""
    drawn = Fixture(family.inputs)
    timed = {"random data": drawn}
    if data:
        timed["the sweep's own data"] = Fixture(partial(with_own_data, family, data))
    others = {f"{k} (fixture)" if k in timed else k: v for k, v in family.fixtures.items()}
    return (others or {"other random data": drawn}) | timed
