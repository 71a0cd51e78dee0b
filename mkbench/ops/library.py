"""Registers operators with torch, and holds what their CPU paths share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from mkbench.errors import BadArgument
from mkbench.ops.shortcut import is_plain
from mkbench.spec.operands import kind_of

# torch.library.custom_op would add more host time to a call than the launch itself takes.
LIBRARY = torch.library.Library("mkbench", "FRAGMENT")
Function = Callable[..., Any]
_WIDE = WeakIdKeyDictionary()


def define(schema: str, *, cuda: Function, cpu: Function, fake: Function) -> Function:
    """Registers an operator, and returns the function that calls it."""
    name = LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    LIBRARY.impl(name, cuda, "CUDA")
    LIBRARY.impl(name, cpu, "CPU")
    torch.library.register_fake(f"mkbench::{name}", fake, lib=LIBRARY)
    registered = getattr(torch.ops.mkbench, name).default

    def call(first: Tensor, *others: Any) -> Any:
        """Goes past the dispatcher, which takes as long as a launch, where nothing is tracing."""
        return (cuda if is_plain(first) else registered)(first, *others)

    return call


def detached(title: str, **arguments: Tensor) -> list[Tensor]:
    """Refuses what is no tensor, and keeps autograd from tracing an operator that it cannot."""
    for name, each in arguments.items():
        if not isinstance(each, Tensor):
            raise BadArgument(f"{title}: {name} must be a tensor, not {kind_of(each)}")
    return [each.detach() if each.requires_grad else each for each in arguments.values()]


def unpacked_once(packed: Tensor, unpack: Callable[[], Tensor], *identity: object) -> Tensor:
    """Keeps weights unpacked for the CPU, for as long as the packed ones live and stay the same."""
    known = _WIDE.get(packed)
    if not (known and known[0] == identity and torch.equal(known[1], packed)):
        known = _WIDE[packed] = identity, packed.clone(), unpack()
    return known[2]  # type: ignore[no-any-return]


def product(x: Tensor, weights: Tensor) -> Tensor:
    """Multiplies by weights [n, k] in x's type. With `out`, autocast leaves it alone."""
    return torch.mm(x, weights.to(x.dtype).T, out=x.new_empty(len(x), len(weights)))


def _refuse(gradient: Tensor, like: Tensor) -> Tensor:
    raise RuntimeError("mkbench's operators have no backward pass; run them under torch.no_grad()")


# As an operator it raises when a backward pass is run, and not when one is only compiled.
_NO_GRADIENT = define(
    "no_gradient(Tensor gradient, Tensor like) -> Tensor",
    cuda=_refuse,
    cpu=_refuse,
    fake=lambda gradient, like: torch.empty_like(like),
)


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, y: Tensor, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return y.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _NO_GRADIENT(gradient, *context.saved_tensors)


def for_inference(multiply: Callable[..., Tensor], x: Tensor, *others: Any) -> Tensor:
    """Calls an operator on activations that need a gradient, so that asking for it is an error."""
    return _NoGradient.apply(multiply(x.detach(), *others), x)  # type: ignore[no-any-return,no-untyped-call]
