"""One operation: its inputs, reference, check and lanes."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from mkbench.spec.cost import CostModel
from mkbench.spec.steps import Step, Value
from mkbench.spec.work import Work

if TYPE_CHECKING:
    from torch import Tensor

Named = dict[str, Any]  # tensors and plain values by name
Check = Callable[[Named, Named, Named], str | None]  # (got, want, inputs)
LaneFunction = Callable[..., Sequence[Step]]
P = ParamSpec("P")
T = TypeVar("T")
_LAYOUT = "_mkbench_layout"


@dataclass(frozen=True)
class Lane:
    """A lane that needs more said about it than its function."""

    steps: LaneFunction
    _: KW_ONLY
    reference: Callable[..., Named] | None = None  # for a peer that computes something else
    check: Check | None = None
    deterministic: bool = True
    prepared: Sequence[str] = ()  # inputs whose contents it uses while it plans, outside the timing

    def __post_init__(self) -> None:
        if isinstance(self.prepared, str):
            object.__setattr__(self, "prepared", (self.prepared,))


@dataclass(frozen=True)
class Fixture:
    """More inputs to check every lane on. They are never timed."""

    inputs: Callable[..., Named]
    check: Check | None = None  # in place of the family's


@dataclass(frozen=True, kw_only=True)
class Family:
    shapes: Sequence[Mapping[str, Value]]  # for a run with no sweep file
    inputs: Callable[..., Named]  # its parameters are the shape fields
    reference: Callable[..., Named]
    check: Check
    lanes: Mapping[str, LaneFunction | Lane]  # the first is the served one
    hot: Sequence[str] = ()  # inputs that stay in L2; every other tensor is timed cold
    fixtures: Mapping[str, Fixture] = field(default_factory=dict)
    validate: Callable[..., None] | None = None  # raises ValueError for a shape that means nothing
    on_device: bool = False  # make inputs and references on the GPU when there is one
    constrained: Sequence[str] = ()  # float inputs whose range or structure must not be broken
    near_zero: Sequence[str] = ()  # outputs that are meant to be, so their check may pass zeros
    activations: Sequence[str] = ()  # float inputs that `exact --magnitudes` scales
    low_precision: Sequence[str] = ()  # fp32 outputs that are meant to have under 15 right bits
    # What else a sweep's `inputs:` may name: each turns a stored tensor into some of the inputs.
    adapters: Mapping[str, Callable[[Tensor], Named]] = field(default_factory=dict)
    # An adapter of the same name here takes a checkpoint's NVFP4 weights, which stay quantised.
    nvfp4_adapters: Mapping[str, Callable[..., Named]] = field(default_factory=dict)
    cost_model: CostModel[Any] | None = None  # of the first lane, for `mkbench fit`
    # Draws other hot inputs for the same weights, where those of another draw would not fit them.
    redraw: Callable[..., Named] | None = None
    bytes_read: Callable[..., int] | None = None  # of the cold inputs, if a lane may skip some
    # These two take shape fields and inputs.
    bytes_written: Callable[..., int] | None = None  # if a lane writes only part of its outputs
    work: Callable[..., Work] | None = None  # the maths of one launch
    # Takes a caller's inputs, and gives their shape fields. It raises ValueError for unfit ones.
    shape_of: Callable[..., Mapping[str, Value]] | None = None

    @property
    def changing(self) -> Sequence[str]:
        """Names the inputs that are said to change from launch to launch. The rest are weights."""
        named = self.hot or self.activations
        return (named,) if isinstance(named, str) else named

    def lane(self, name: str) -> Lane:
        lane = self.lanes[name]
        return lane if isinstance(lane, Lane) else Lane(lane)


def call_with(function: Callable[..., T], values: Named, *args: object, **knobs: Value) -> T:
    """Calls a family's function with those of `values` that it has parameters for."""
    parameters = inspect.signature(function).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        values = {name: value for name, value in values.items() if name in parameters}
    return function(*args, **values, **knobs)


def once_per_input(function: Callable[P, T]) -> Callable[P, T]:
    """Remembers a repacking of tensors for as long as they live.

    Cells that pass the same tensor share its rotating copies, so this saves memory as well as time.
    """
    results: dict[tuple[object, ...], T] = {}

    @functools.wraps(function)
    def remembered(*args: P.args, **kwargs: P.kwargs) -> T:
        values = (*args, *kwargs.values())
        tensors: list[Tensor] = [each for each in values if hasattr(each, "data_ptr")]  # type: ignore[misc]
        key = (*kwargs, *(id(each) if hasattr(each, "data_ptr") else each for each in values))
        if key not in results:
            results[key] = function(*args, **kwargs)
            for tensor in tensors:
                weakref.finalize(tensor, results.pop, key, None)
            if hasattr(made := results[key], "data_ptr") and all(made is not t for t in tensors):
                vars(made).setdefault(_LAYOUT, inspect.getdoc(function))
        return results[key]

    return remembered


def layout_of(repacked: Tensor) -> str | None:
    """Gives the docstring of the `once_per_input` function that made a tensor."""
    return getattr(repacked, _LAYOUT, None)
