"""Checks what a lane does to the buffers that it both reads and writes, beyond their values."""

import torch
from torch import Tensor

from mkbench.engine.case import Case, Wrong
from mkbench.engine.checks.vacuity import Vacuous, accepts
from mkbench.engine.instance import Outputs
from mkbench.engine.masks import count_true
from mkbench.engine.trial import Trial
from mkbench.spec.checks import differing, other_bits

_LEAST_ROW = 8  # fewer elements than this may all keep their values by chance
_ROUNDED_AWAY = 4  # updates of no more units in the last place leave many elements as they were


def check_in_place(case: Case, trial: Trial, got: Outputs) -> None:
    """Raises Wrong for a write to what the reference leaves alone, or Vacuous."""
    want = case.want(trial.lane)
    for arg in trial.plan.in_place:
        name, start = arg.name, arg.tensor.detach().to(case.home).contiguous()
        if not case.names_of(arg.tensor) and (note := _not_an_input(name)) not in trial.warnings:
            trial.warnings.append(note)
        if not isinstance(right := want.get(name), Tensor) or right.shape != start.shape:
            continue
        right = right.detach().to(start.dtype)
        if not differing({name: right}, {name: start}):
            continue
        if stray := _stray_write(start, right, got[name]):
            raise Wrong(f"it changes {name!r} where the reference leaves it alone: {stray}")
        if name not in case.family.near_zero and accepts(case, trial.lane, got | {name: start}):
            if case.name in case.family.fixtures:  # whose update may be meant to be tiny
                continue
            advice = "tighten it, or check the change that is made to it"
            flaw = f"it accepts {name!r} as it was before the launch ({advice})"
            raise Vacuous(f"the check is vacuous on {case.name}: {flaw}")


def _not_an_input(name: str) -> str:
    cost = "so setting it up is not timed; a lane that accumulates into zeros must clear an Out"
    return f"InOut {name!r} starts from a tensor that is no input, {cost}"


def _stray_write(start: Tensor, right: Tensor, got: Tensor) -> str | None:
    """Looks in the rows in which the reference changes no bit."""
    updated, written = other_bits(right, start), other_bits(got, start)
    if not start.dim() or _is_mostly_rounded_away(start, right, updated):
        return None
    row = start.shape[-1] if start.dim() > 1 and start.shape[-1] >= _LEAST_ROW else _LEAST_ROW
    rows = torch.nn.functional.pad(updated.flatten(), (0, -start.numel() % row)).view(-1, row)
    stray = written & ~rows.any(1).repeat_interleave(row)[: start.numel()].view(start.shape)
    if not stray.any():
        return None
    first = [int(each) for each in torch.unravel_index(stray.byte().argmax(), stray.shape)]
    values = f"was {start[*first].item():.9g}, is {got[*first].item():.9g}"
    return f"{count_true(stray)} elements, first at {first} ({values})"


def _is_mostly_rounded_away(start: Tensor, right: Tensor, updated: Tensor) -> bool:
    if not start.is_floating_point() or start.element_size() == 1:
        return False
    before, after = start[updated].double(), right[updated].double()
    small = (after - before).abs() <= _ROUNDED_AWAY * torch.finfo(start.dtype).eps * before.abs()
    return bool(small.double().mean() > 0.25)
