"""Launches a shipped family's served lane on weights that are packed already."""

import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench.errors import BadArgument, BadInput
from mkbench.ops import planning
from mkbench.ops.planning import ALIGNMENT
from mkbench.ops.shortcut import Shortcut
from mkbench.paths import KERNELS
from mkbench.runtime.standalone import Runner
from mkbench.spec.family import LaneFunction, Named, call_with
from mkbench.spec.gpu import Gpu
from mkbench.spec.loader import Loaded
from mkbench.spec.outline import outline
from mkbench.spec.packages import shipped_package
from mkbench.spec.sweep import Variant
from mkbench.spec.table import Table, existing_table, with_winner

_ALL: list["Served"] = []
# Of each layer's last call, by the layer's id. They are no part of it, so it copies and pickles.
SHORTCUTS: dict[int, Shortcut] = {}


def shipped(module: str) -> Any:
    """Imports a file of a shipped family, named as in `family.lanes`."""
    return importlib.import_module(f"{shipped_package()}.{module}")


def like(dtype: torch.dtype, *shape: int) -> Tensor:
    """Makes a tensor that has no contents, for a lane to plan with."""
    return torch.empty(shape, dtype=dtype, device="meta")


class Served:
    """Plans once for each shape. All layers of one shape share that plan."""

    def __init__(
        self,
        title: str,
        family: str,
        names: Sequence[str],
        inputs_of: Callable[..., Named],
        lane: LaneFunction | None = None,
        quicker_lane: Callable[[Gpu, Named], str | None] = lambda gpu, inputs: None,
    ) -> None:
        """`inputs_of` takes an operator's tensors, with these `names`, and then its constants.

        It checks them, and gives the lane's inputs. Those that are packed need only their sizes.
        `quicker_lane` may name another lane for them, which is launched unless a winner is loaded.
        """
        self.title, self._names, self._inputs_of = title, names, inputs_of
        self._quicker_lane = quicker_lane
        own = shipped(f"{family}.family").FAMILY
        if lane:  # in place of the served one
            own = replace(own, lanes={lane.__name__: lane})
        self.loaded = Loaded(KERNELS / family, own, outline(family, "", own))
        self.lane = next(iter(own.lanes))
        self.winners: Table | None = None
        self.plans: dict[tuple[object, ...], Runner] = {}
        _ALL.append(self)

    def __call__(self, tensors: Sequence[Tensor | None], *constants: Any, late: float = 0) -> Any:
        """Returns the outputs. A tensor that is strided or misaligned is copied first."""
        given, key, fresh = [], constants, False
        for each in tensors:
            if each is None:
                key += (None,)
                continue
            if each.data_ptr() % ALIGNMENT or not each.is_contiguous():
                each, fresh = each.clone(memory_format=torch.contiguous_format), True
            key += each.shape, each.dtype, each.get_device()
            given.append(each)
        return (self.plans.get(key) or self._plan(key, tensors, constants))(given, late, fresh)

    def runner_for(self, tensors: Sequence[Tensor | None], *constants: Any) -> Runner | None:
        """Finds what an earlier call on such tensors has launched."""
        parts = ((None,) if t is None else (t.shape, t.dtype, t.get_device()) for t in tensors)
        return self.plans.get(sum(parts, constants))

    def checked(self, tensors: Sequence[Tensor | None], *constants: Any) -> Named:
        """Refuses what the kernel cannot take, and gives the lane's inputs. Fakes may call this."""
        with planning.plain_errors(self.title, self.loaded.folder):
            named = zip(self._names, tensors, strict=True)
            planning.device_of({name: each for name, each in named if each is not None})
            return self._inputs_of(*tensors, *constants)

    def shape(self, inputs: Named) -> Named:
        """Gives the shape fields, or refuses those that are beyond the family's limits."""
        assert self.loaded.family.shape_of
        with planning.plain_errors(self.title, self.loaded.folder):
            shape = dict(call_with(self.loaded.family.shape_of, inputs))
            planning.validate(self.loaded, shape)
        return shape

    def _stand_ins(self, tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
        return [None if each is None else like(each.dtype, *each.shape) for each in tensors]

    def _plan(self, key: Any, tensors: Sequence[Tensor | None], constants: Any) -> Runner:
        self.checked(tensors, *constants)
        stand_ins = self._stand_ins(tensors)
        inputs = self._inputs_of(*stand_ins, *constants)
        shape, card = self.shape(inputs), planning.card_of(tensors[0].device)  # type: ignore[union-attr]
        with planning.plain_errors(self.title, self.loaded.folder), planning.entered(card):
            gpu = planning.gpu_of(card)
            variant = with_winner(
                Variant(self.lane), self.winners, gpu, shape, self.loaded.outline.defaults
            )
            if not variant.knobs:
                variant = Variant(self._quicker_lane(gpu, inputs) or self.lane)
            plan = planning.plan_of(self.loaded, variant, inputs, gpu)
            runner = planning.runner_of(plan, [t for t in stand_ins if t is not None], card)
        planning.keep(self.plans, key, runner)
        return runner


class ServedOnCache(Served):
    """Its first tensor is a cache, which is used where it lies, in its own strides."""

    def __call__(self, tensors: Sequence[Tensor | None], *constants: Any, late: float = 0) -> Any:
        cache, *others = tensors
        assert cache is not None
        if cache.data_ptr() % ALIGNMENT:
            raise BadArgument(
                f"{self.title}: {self._names[0]} must be aligned to {ALIGNMENT} bytes"
            )
        given = [cache, *(_launchable(each) for each in others if each is not None)]
        kinds = (t if t is None else (t.shape, t.dtype, t.get_device()) for t in tensors)
        key = (cache.stride(), *constants, *kinds)
        return (self.plans.get(key) or self._plan(key, tensors, constants))(given, late)

    def _stand_ins(self, tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
        cache, *others = tensors
        assert cache is not None
        own = torch.empty_strided(cache.shape, cache.stride(), dtype=cache.dtype, device="meta")
        return [own, *super()._stand_ins(others)]


def _launchable(tensor: Tensor) -> Tensor:
    fits = tensor.is_contiguous() and not tensor.data_ptr() % ALIGNMENT
    return tensor if fits else tensor.clone(memory_format=torch.contiguous_format)


def use_winners(*tables: str | os.PathLike[str]) -> None:
    """Makes the operators take their knobs from these tables of winners, and from no others.

    A shape or a GPU that a table lacks is left to the lane's rule.
    """
    chosen: dict[tuple[str, str], Table] = {}
    lanes = [(each.loaded.outline.name, each.lane) for each in _ALL]
    for path in tables:
        table = existing_table(Path(path))
        if (key := (table.family, table.lane)) not in lanes:
            raise BadInput(f"{path} is for lane {key[1]} of {key[0]}, which no operator launches")
        chosen[key] = chosen[key].updated(table) if key in chosen else table
    for key, each in zip(lanes, _ALL, strict=True):
        each.winners = chosen.get(key)
        each.plans.clear()
    SHORTCUTS.clear()
