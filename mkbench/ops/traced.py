"""Makes a torch operator of an `Op`, with a fake, when torch.compile or torch.export meets one."""

import operator
import uuid
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily

from mkbench.errors import BadArgument
from mkbench.ops import planning
from mkbench.ops.lane import BY_KEY, Op
from mkbench.ops.library import define
from mkbench.ops.planned import Draft, Planner, tensors_of
from mkbench.runtime.standalone import allocated
from mkbench.spec.buffers import Out
from mkbench.spec.family import Named

# Each input's name, its type in a schema, and its value, or a tensor's sizes, type and device.
Signature = tuple[tuple[str, str, Any], ...]
# The operator's name, the outputs that it returns, and the input that each other output is.
Defined = tuple[str, tuple[str, ...], tuple[tuple[str, str], ...]]


def traced(op: Op, inputs: Named) -> dict[str, Tensor]:
    signature = signature_of(inputs)
    name, returned, written = defined(op.key, signature)
    tensors = [
        each.detach() if each.requires_grad else each for each in tensors_of(inputs).values()
    ]
    numbers = [inputs[key] for key, kind, _ in signature if kind == "float"]
    result = getattr(torch.ops.mkbench, name).default(*tensors, *numbers)
    results = [result] if len(returned) == 1 else result or []
    return dict(zip(returned, results, strict=True)) | {k: inputs[own] for k, own in written}


def signature_of(inputs: Named) -> Signature:
    """Fixes every size, since a lane is Python that may do anything with them."""
    described: list[tuple[str, str, Any]] = []
    for name, each in inputs.items():
        if isinstance(each, Tensor):
            sizes = tuple([operator.index(size) for size in each.shape])
            described.append((name, "Tensor", (sizes, each.dtype, each.device)))
        elif isinstance(each, float):
            described.append((name, "float", 1.0))
        else:
            is_whole = isinstance(each, int | torch.SymInt) and not isinstance(each, bool)
            described.append((name, "", operator.index(each) if is_whole else each))
    return tuple(described)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def defined(op_key: str, signature: Signature) -> Defined:
    """Defines the operator, whose arguments are the tensors and then the floats.

    Its name is new in each process, so that torch's caches never hold another lane's sizes for it.
    """
    op = BY_KEY[op_key]
    if signature not in op.operators:
        draft, device = _draft(op.planner, signature)
        passed = [
            (key, kind) for own in ("Tensor", "float") for key, kind, _ in signature if kind == own
        ]
        parameters = (
            f"Tensor(a{at}!) x{at}" if key in draft.written.values() else f"{kind} x{at}"
            for at, (key, kind) in enumerate(passed)
        )
        outs = [
            each if isinstance(each, Out) else Out.like(each.name, each.tensor)
            for each in draft.outs
        ]
        name, results = f"lane_{uuid.uuid4().hex}", ", ".join(["Tensor"] * len(outs))
        constants = {key: value for key, _, value in signature}
        run = partial(_run, op, constants, [key for key, _ in passed], outs)
        fake = partial(_fake, outs, device)
        define(f"{name}({', '.join(parameters)}) -> ({results})", cuda=run, cpu=run, fake=fake)
        op.operators[signature] = name, tuple(o.name for o in outs), tuple(draft.written.items())
    return op.operators[signature]  # type: ignore[no-any-return]


def _draft(planner: Planner, signature: Signature) -> tuple[Draft, torch.device]:
    """Plans with zeros for whatever the lane reads, to learn its outputs."""
    with unset_fake_temporarily(), planning.plain_errors(planner.title, planner.loaded.folder):
        inputs = {name: value for name, _, value in signature}
        for name, (sizes, dtype, device) in (
            (k, v) for k, kind, v in signature if kind == "Tensor"
        ):
            inputs[name] = torch.zeros((), dtype=dtype, device=device).expand(sizes)
        card = planning.card_of(device := planning.device_of(tensors_of(inputs)))
        with planning.entered(card):
            return planner.draft(inputs, lambda name, make: make(inputs[name]), card), device


def _run(op: Op, constants: Named, names: list[str], outs: list[Out], *values: Any) -> Any:
    outputs = op.outputs(constants | dict(zip(names, values, strict=True)))
    for out in outs:
        if getattr(outputs.get(out.name), "shape", None) != out.shape:
            cause = f"the size of {out.name} depends on the values of its inputs"
            raise BadArgument(f"{op.planner.title}: {cause}, so it cannot be compiled")
    return _results([outputs[out.name] for out in outs])


def _fake(outs: list[Out], device: torch.device, *values: Any) -> Any:
    return _results([allocated(out, device) for out in outs])


def _results(tensors: list[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors) or None
