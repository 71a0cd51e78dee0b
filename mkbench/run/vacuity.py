"""Tests a family's check with outputs that it must refuse."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mkbench.run.case import Case
from mkbench.run.instance import Outputs
from mkbench.spec.family import Lane

REDRAWS = 3  # one small output can lie near zero by chance


class Vacuous(Exception):
    """The check would pass a wrong kernel, so it says nothing about this one."""


def require_a_real_check(case: Case, lane: Lane, got: Outputs) -> None:
    """`got` has passed the check."""
    tested = case.check(lane), lane.reference, tuple((k, v.dtype) for k, v in got.items())
    if tested in case.tested_checks:
        return
    # An output that the reference does not name may be working memory, unless it names none.
    named = [[name] for name in got if name in case.want(lane)]
    for names in named or [list(got)]:
        if flaw := _passes_zeros(case, lane, got, names) or _passes_nan(case, lane, got, names):
            raise Vacuous(f"the check is vacuous on {case.name}: {flaw}")
    case.tested_checks.add(tested)


def _passes_zeros(case: Case, lane: Lane, got: Outputs, names: list[str]) -> str | None:
    zeros = {name: torch.zeros_like(got[name]) for name in names}
    peak = max(_peak(case.want(lane).get(name), got[name]) for name in names)
    if not peak or not _accepts(case, lane, got | zeros):
        return None
    if all(got[name].numel() < 256 for name in names):
        for other in map(case.redrawn, range(REDRAWS)):
            if not _accepts(other, lane, _as_wanted(other, lane, got) | zeros):
                return None
    return f"it accepts zeros for {_listed(names)}, whose true values reach {peak:.3g}"


def _passes_nan(case: Case, lane: Lane, got: Outputs, names: list[str]) -> str | None:
    """In one element. Several places are tried, since a check may rightly pass over padding."""
    floats = [name for name in names if got[name].is_floating_point()]
    spoilt = [got | {name: each} for name in floats for each in _with_one_nan(got[name])]
    if spoilt and all(_accepts(case, lane, each) for each in spoilt):
        advice = "`error > tolerance` is false for NaN; use mkbench.close"
        return f"it accepts a NaN in {_listed(floats)} ({advice})"
    return None


def _with_one_nan(tensor: Tensor) -> Iterator[Tensor]:
    places = tensor.float().flatten().isfinite().nonzero()[:, 0]
    for index in {0, len(places) // 2} if len(places) else ():
        spoilt = tensor.clone()
        spoilt.view(-1)[places[index]] = float("nan")
        yield spoilt


def _accepts(case: Case, lane: Lane, outputs: Outputs) -> bool:
    try:
        return case.fault(lane, outputs) is None
    except Exception:  # a check that chokes on it has not passed it
        return False


def _as_wanted(case: Case, lane: Lane, like: Outputs) -> Outputs:
    want = case.want(lane)
    return {name: _rounded(want.get(name), tensor) for name, tensor in like.items()}


def _rounded(wanted: object, got: Tensor) -> Tensor:
    """The right output, as far as the reference gives it."""
    return wanted.to(got.dtype) if isinstance(wanted, Tensor) else got


def _peak(wanted: object, got: Tensor) -> float:
    right = _rounded(wanted, got)
    wide = right.abs() if right.is_complex() else right.double().abs()
    return float(wide.nan_to_num(0).max()) if wide.numel() else 0.0


def _listed(names: list[str]) -> str:
    return " and ".join(map(repr, names))
