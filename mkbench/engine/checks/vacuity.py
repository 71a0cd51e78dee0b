"""Tests a family's check with outputs that it must refuse."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mkbench.engine.case import Case
from mkbench.engine.instance import Outputs
from mkbench.engine.masks import first_and_middle
from mkbench.engine.redraw import is_wide_float
from mkbench.spec.family import Lane

REDRAWS = 3  # one small output can lie near zero by chance
_ADVICE = "tighten it, or name the output in `near_zero` if it is meant to be"


class Vacuous(Exception):
    """The check would pass a wrong kernel, so it says nothing about this one."""


def require_a_real_check(case: Case, lane: Lane, got: Outputs) -> None:
    """Raises Vacuous if the check, which `got` has passed, would also pass zeros or NaN."""
    tested = case.check(lane), lane.reference, tuple((k, v.dtype) for k, v in got.items())
    if tested in case.tested_checks:
        return
    for names in tried_together(case, lane, got):
        for probe in (_wants_only_nan, passes_nan, _passes_zeros):
            if flaw := probe(case, lane, got, names):
                raise Vacuous(f"the check is vacuous on {case.name}: {flaw}")
    case.tested_checks.add(tested)


def tried_together(case: Case, lane: Lane, got: Outputs) -> list[list[str]]:
    """Groups the outputs to spoil. One that the reference does not name may be working memory."""
    return [[name] for name in got if name in case.want(lane)] or [list(got)]


def accepts_zeros(case: Case, lane: Lane, got: Outputs, names: list[str]) -> bool:
    """Says whether the check passes zeros on these inputs, though they are not the answer."""
    zeros = {n: torch.zeros_like(got[n]) for n in names if n not in case.family.near_zero}
    wrong = any(_peak(case.want(lane).get(name), got[name]) for name in zeros)
    return wrong and accepts(case, lane, got | zeros)


def _wants_only_nan(case: Case, lane: Lane, got: Outputs, names: list[str]) -> str | None:
    """Objects to a reference that is all NaN, unless a fixture may mean that."""
    want = case.want(lane)
    wanted = [_magnitudes(_rounded(want[name], got[name])) for name in names if name in want]
    blank = any(each.numel() and each.isnan().all() for each in wanted)
    if blank and case.name not in case.family.fixtures:
        return f"the reference for {_listed(names)} is all NaN"
    return None


def _passes_zeros(case: Case, lane: Lane, got: Outputs, names: list[str]) -> str | None:
    if not accepts_zeros(case, lane, got, names):
        return None
    names = [name for name in names if name not in case.family.near_zero]
    zeros = {name: torch.zeros_like(got[name]) for name in names}
    peak = max(_peak(case.want(lane).get(name), got[name]) for name in names)
    if all(got[name].numel() < 256 for name in names):
        for other in map(case.redrawn, range(REDRAWS)):
            right = {name: _rounded(other.want(lane).get(name), got[name]) for name in got}
            if not accepts(other, lane, right | zeros):
                return None
    return f"it accepts zeros for {_listed(names)}, whose true values reach {peak:.3g} ({_ADVICE})"


def passes_nan(case: Case, lane: Lane, got: Outputs, names: list[str]) -> str | None:
    """Objects to a check that passes one NaN at each of several places, which may be padding."""
    floats = [name for name in names if got[name].is_floating_point() or got[name].is_complex()]
    want = case.want(lane)
    spoilt = (got | {n: each} for n in floats for each in _with_one_nan(got[n], want.get(n)))
    accepted = (accepts(case, lane, each) for each in spoilt)
    if next(accepted, False) and all(accepted):
        advice = "`error > tolerance` is false for NaN; use mkbench.close"
        return f"it accepts a NaN in {_listed(floats)} ({advice})"
    return None


def _with_one_nan(tensor: Tensor, wanted: object) -> Iterator[Tensor]:
    """Yields copies with one NaN, at places where the reference is finite."""
    right = _rounded(wanted, tensor)
    finite = _magnitudes(right if right.numel() == tensor.numel() else tensor).flatten().isfinite()
    for place in first_and_middle(finite if finite.any() or right is not tensor else ~finite):
        spoilt = tensor.clone()
        spoilt.view(-1)[place] = float("nan")
        yield spoilt


def accepts(case: Case, lane: Lane, outputs: Outputs) -> bool:
    try:
        return case.fault(lane, outputs) is None
    except Exception:  # a check that chokes on it has not passed it
        return False


def _rounded(wanted: object, got: Tensor) -> Tensor:
    """Gives the right output in got's type, or `got` where the reference has none."""
    if isinstance(wanted, Tensor | np.ndarray | np.number | float):
        return torch.as_tensor(wanted, device=got.device).detach().to(got.dtype, copy=True)
    return got


def _magnitudes(tensor: Tensor) -> Tensor:
    return tensor.abs() if tensor.is_complex() or is_wide_float(tensor) else tensor.double().abs()


def _peak(wanted: object, got: Tensor) -> float:
    sizes = _magnitudes(_rounded(wanted, got))
    return float(sizes.nan_to_num(0).max()) if sizes.numel() else 0.0


def _listed(names: list[str]) -> str:
    return " and ".join(map(repr, names))
