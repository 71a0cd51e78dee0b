"""Swaps a model's linear layers for quantised ones."""

import dis
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

from torch import nn

from mkbench.errors import BadArgument
from mkbench.ops.linear import Linear
from mkbench.spec.operands import kind_of

_MOST_NAMED = 3  # for each reason, in the summary


@dataclass(frozen=True)
class Swapped:
    """What `quantize_` did. It prints as a summary."""

    swapped: list[str]
    left: dict[str, str]  # why, by the layer's name

    def __str__(self) -> str:
        lines = [f"Swapped {len(self.swapped)} of {len(self.swapped) + len(self.left)} layers."]
        for why in dict.fromkeys(self.left.values()):
            names = [name for name, own in self.left.items() if own == why]
            more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
            lines.append(f"Left {', '.join(names[:_MOST_NAMED])}{more}: {why}.")
        return "\n".join(lines)


def quantize_(model: nn.Module, *, skip: str | Iterable[str] = ()) -> Swapped:
    """Replaces each `nn.Linear` with an NVFP4 `Linear`, in place, and says which it left and why.

    `skip` has patterns, such as "lm_head" or "*.gate", for a layer's whole name or its last parts.
    """
    if not isinstance(model, nn.Module) or isinstance(model, nn.Linear):
        advice = "for a single layer, use Linear.from_float"
        raise BadArgument(f"quantize_ takes a module with layers, not {kind_of(model)}; {advice}")
    patterns, places = [skip] if isinstance(skip, str) else [*skip], _places(model)
    for pattern in patterns:
        if not any(_matches(name, pattern) for names in places for name in names):
            raise BadArgument(f"skip: {pattern!r} is the name of no linear layer")
    owners: dict[int, list[str]] = defaultdict(list)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        owners[id(parameter)].append(name.rpartition(".")[0])
    result = Swapped([], {})
    for names in places:  # by name, so that each layer's floats are freed when it is swapped
        layer = model.get_submodule(names[0])
        try:
            if why := next(_reasons_to_leave(model, names, patterns, owners), None):
                raise BadArgument(why)
            new = Linear.from_float(layer.weight, layer.bias).train(layer.training)  # type: ignore[arg-type]
        except BadArgument as error:
            result.left.update(dict.fromkeys(names, str(error)))
            continue
        for name in names:
            model.set_submodule(name, new)
        result.swapped.extend(names)
    return result


def _places(model: nn.Module) -> list[list[str]]:
    """Lists the names of each layer, of which one that is used in several places has several."""
    names: dict[int, list[str]] = defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        if name and (isinstance(module, nn.Linear | Linear) or type(module).__name__ == "Conv1D"):
            names[id(module)].append(name)
    return [*names.values()]


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}")


def _reads_weight(parent: nn.Module, child: str) -> bool:
    """Says whether the code of `forward` has `.child.weight` in it."""
    code = getattr(inspect.unwrap(type(parent).forward), "__code__", None)
    names = (each.argval for each in dis.get_instructions(code)) if code else ()
    return (child, "weight") in pairwise(names)


def _reasons_to_leave(
    model: nn.Module, names: list[str], patterns: list[str], owners: dict[int, list[str]]
) -> Iterator[str]:
    layer = model.get_submodule(names[0])
    if any(_matches(name, pattern) for name in names for pattern in patterns):
        yield "it was to be skipped"
    if isinstance(layer, Linear):
        yield "it is quantised already"
    for path, _, own in (name.rpartition(".") for name in names):
        if _reads_weight(parent := model.get_submodule(path), own):
            yield f"{type(parent).__name__} reads its weight in its own forward"
    if type(layer) is not nn.Linear or type(layer.weight) is not nn.Parameter:
        yield f"this {type(layer).__name__} is no plain nn.Linear"
    if layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer):
        yield "it has hooks, which would be lost"
    if others := [each for each in owners[id(layer.weight)] if each not in names]:
        yield f"it shares its weight with {others[0] or 'the model'}"
