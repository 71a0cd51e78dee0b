"""Plans and compiles a lane for an operator's first call on a shape."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench.errors import BadArgument, MkbenchError
from mkbench.paths import KERNELS, PACKAGE
from mkbench.runtime.card import Card, card_at
from mkbench.runtime.compiler import Compiler
from mkbench.runtime.memo import remembered, versions
from mkbench.runtime.nvrtc import known_toolchain
from mkbench.runtime.plan import Plan, make_plan
from mkbench.runtime.program import Program
from mkbench.runtime.standalone import Runner
from mkbench.spec.family import Named, call_with
from mkbench.spec.fitted import fitted_folder
from mkbench.spec.gpu import DEFAULT_ARCH, NOMINAL, Gpu
from mkbench.spec.loader import Loaded, explain
from mkbench.spec.operands import kind_of
from mkbench.spec.steps import Launch, Unsupported, Value
from mkbench.spec.sweep import Variant

MOST_PLANS = 4096  # of one operator, beyond which the oldest is dropped
ALIGNMENT = 16  # of a vector load
COMPILER = Compiler(known_toolchain)


def device_of(tensors: Mapping[str, Tensor]) -> torch.device:
    """Gives the one device that all the tensors are on."""
    if not tensors:
        raise BadArgument("it needs a tensor, whose device it runs on")
    (first, device), *others = ((name, each.device) for name, each in tensors.items())
    for name, other in others:
        if other != device:
            raise BadArgument(f"{first} is on {device} and {name} on {other}; move one with .to()")
    return device


def card_of(device: torch.device) -> Card | None:
    if device.type not in ("cuda", "cpu"):
        raise BadArgument(f"the tensors must be on a CUDA GPU or on the CPU, not on {device}")
    return card_at(device.index) if device.type == "cuda" else None


def gpu_of(card: Card | None) -> Gpu:
    return card.gpu if card else NOMINAL[DEFAULT_ARCH]


def entered(card: Card | None) -> AbstractContextManager[None]:
    return card.entered() if card else nullcontext()


@contextmanager
def plain_errors(name: str, folder: Path) -> Iterator[None]:
    """Turns whatever a family's code raises into one line that names the operator."""
    try:
        yield
    except (ValueError, Unsupported) as error:
        raise BadArgument(f"{name}: {error}") from None
    except (MkbenchError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise BadArgument(f"{name}: {explain(error, folder)}") from error


def validate(loaded: Loaded, shape: Mapping[str, Value]) -> None:
    if check := loaded.family.validate:
        call_with(check, loaded.outline.shapes[0] | loaded.outline.defaults | dict(shape))


def plan_of(loaded: Loaded, variant: Variant, inputs: Named, gpu: Gpu) -> Plan:
    """Plans a lane. What a shipped rule chose is kept on disk, since it weighs many plans."""

    def make(**chosen: Value) -> Plan:
        asked = Variant(variant.lane, variant.knobs | chosen)
        return make_plan(loaded.family.lane(variant.lane), inputs, asked, loaded.folder, gpu)

    is_served = variant.lane == next(iter(loaded.family.lanes))
    if not (is_served and loaded.folder.is_relative_to(KERNELS)):
        return make()
    identity = (loaded.folder.name, variant, kinds_of(inputs), gpu, _shipped_code())
    return make(**remembered(dict[str, Value], identity, partial(_choices, make)))


def kinds_of(inputs: Named) -> list[tuple[str, object]]:
    """Describes inputs by all that a shape can depend on, which no float's value is."""
    return [(k, kind_of(v) if isinstance(v, Tensor | float) else v) for k, v in inputs.items()]


def runner_of(plan: Plan, given: Sequence[Tensor], card: Card | None) -> Runner:
    """The card must be current."""
    return Runner(Program(plan, COMPILER), given, card)


def keep(plans: dict[Any, Any], key: object, planned: object) -> None:
    if len(plans) >= MOST_PLANS:
        plans.pop(next(iter(plans)), None)
    plans[key] = planned


def _choices(make: Any) -> dict[str, Value]:
    """Gives the knobs that `auto` resolves to, if asking for them gives the very same launches."""
    plan = make()
    knobs = {knob: value for step in plan.steps for knob, value in step.knobs.items()}
    with suppress(Unsupported):
        if knobs and not plan.runs_host_code and _launches(make(**knobs)) == _launches(plan):
            return knobs
    return {}


def _launches(plan: Plan) -> list[object]:
    return [
        (step.kernel, step.grid, step.cluster, [a for a in step.args if isinstance(a, Value)])
        for step in plan.steps
        if isinstance(step, Launch)
    ]


@cache
def _shipped_code() -> object:
    fitted = fitted_folder().glob("*.json")
    return versions([*KERNELS.glob("*/*.py"), PACKAGE / "spec" / "cost.py", *fitted])
