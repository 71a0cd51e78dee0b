"""What one launch's outputs say at one magnitude, if the right answer and the check let them."""

import math

import numpy as np
import torch
from torch import Tensor

from mkbench.engine.case import Case
from mkbench.engine.checks import vacuity
from mkbench.engine.checks.activations import finite_peak
from mkbench.engine.instance import Outputs
from mkbench.engine.masks import count_true
from mkbench.record import points
from mkbench.spec.family import Lane, Named

_ROUNDINGS = 64  # of its inputs, which a stable algorithm may make, as in a long sum
_TIES = 4


def outcome_of(case: Case, lane: Lane, got: Outputs) -> tuple[str, str | None]:
    """Returns the outcome, and the check's sentence if the outputs are wrong."""
    wanted = _wanted(case.want(lane), got)
    if unjudged := _why_not_judged(case, lane, got, wanted):
        return unjudged, None
    if fault := case.fault(lane, got):
        return _symptom(got, wanted), fault
    return points.RIGHT, None


def is_drowned(case: Case, lane: Lane, got: Outputs, silent: Named) -> bool:
    """Says whether the check also passes `silent`, the answer with no activations."""
    without = _floats(case, got, _wanted(silent, got))
    if not any(map(finite_peak, without.values())):  # zeros have been tried
        return False
    return not case.fault(lane, got | {k: v.to(got[k].dtype) for k, v in without.items()})


def is_within_conditioning(case: Case, lane: Lane, got: Outputs, nudged: Named) -> bool:
    """Says whether the error is no more than a few roundings of the inputs would cause.

    `nudged` is the answer on inputs that are each one step off.
    """
    wanted, moved = _wanted(case.want(lane), got), _wanted(nudged, got)
    for name in wanted.keys() & moved.keys():
        right, others = wanted[name].double(), (got[name].double(), moved[name].double())
        if got[name].is_floating_point():
            error, noise = (finite_peak(each - right) for each in others)
            # Where the noise is as large as the answer, no error says anything.
            if _ROUNDINGS * noise < min(error, finite_peak(right)):
                return False
        else:  # such as indices, which a tie may move anywhere
            error, noise = (count_true(each != right) for each in others)
            if _TIES * noise < error:
                return False
    return True


def is_negligible(case: Case, lane: Lane, got: Outputs, usual: Named) -> bool:
    """Says whether every error is within the rounding of the `usual` answer, which is larger."""
    wanted, sizes = _floats(case, got, _wanted(case.want(lane), got)), _wanted(usual, got)
    return bool(wanted) and all(
        name in sizes
        and finite_peak(got[name].double() - want)
        <= torch.finfo(got[name].dtype).eps * finite_peak(sizes[name])
        for name, want in wanted.items()
    )


def nmse(case: Case, lane: Lane, got: Outputs) -> float | None:
    """Returns the worst float output's NMSE, scaled by its peak so that no square underflows."""
    errors = []
    for name, want in _floats(case, got, _wanted(case.want(lane), got)).items():
        if peak := finite_peak(want):
            error = ((got[name].double() - want) / peak).where(want.isfinite(), 0)
            size = (want / peak).where(want.isfinite(), 0)
            errors.append(float(error.square().sum() / size.square().sum()))
    return float(f"{max(errors):.2g}") if errors and all(map(math.isfinite, errors)) else None


def count_not_finite(want: Named) -> int:
    """Counts NaN and infinity in all that a reference gives, its bounds included."""
    tensors = (tensor for each in want.values() if (tensor := _as_tensor(each)) is not None)
    return sum(count_true(~t.double().isfinite()) for t in tensors if t.is_floating_point())


def _why_not_judged(case: Case, lane: Lane, got: Outputs, wanted: Outputs) -> str | None:
    """Says why even the best outputs that a lane could give cannot be judged, if that is so."""
    best = got | {name: want.to(got[name].dtype) for name, want in wanted.items()}
    for name, want in _floats(case, got, wanted).items():
        holds, peak = torch.finfo(got[name].dtype), finite_peak(want)
        if peak > holds.max:
            return points.OVERFLOWS
        if 0 < peak < holds.tiny:
            return points.UNDERFLOWS
        if ((want != 0) & (want.abs() < holds.tiny)).any() and case.fault(lane, best):
            return points.UNDERFLOWS
    for names in vacuity.tried_together(case, lane, best):
        if vacuity.accepts_zeros(case, lane, best, names):
            return points.PASSES_ZEROS
        if vacuity.passes_nan(case, lane, best, names):
            return points.PASSES_NAN
    return None


def _symptom(got: Outputs, wanted: Outputs) -> str:
    floats = {name: each.double() for name, each in got.items() if each.is_floating_point()}
    floats = {name: each for name, each in floats.items() if name in wanted} or floats
    for outcome, found in ((points.NAN, torch.isnan), (points.INFINITY, torch.isinf)):
        for name, tensor in floats.items():
            if (found(tensor) & (name not in wanted or ~found(wanted[name].double()))).any():
                return outcome
    for name, tensor in floats.items():
        if not tensor.any() and (name not in wanted or wanted[name].double().any()):
            return points.ZEROS
    return points.INEXACT


def _wanted(want: Named, got: Outputs) -> Outputs:
    """Picks the outputs that the reference names and gives in the same shape."""
    given = ((name, _as_tensor(want.get(name))) for name in got)
    return {
        name: tensor.to(got[name].device)
        for name, tensor in given
        if tensor is not None and tensor.shape == got[name].shape
    }


def _floats(case: Case, got: Outputs, wanted: Outputs) -> Outputs:
    """Picks the wanted float outputs in float64, but not those that are meant to be near zero."""
    names = (name for name in wanted if name not in case.family.near_zero)
    return {name: wanted[name].double() for name in names if got[name].is_floating_point()}


def _as_tensor(value: object) -> Tensor | None:
    if isinstance(value, np.ndarray | np.number | float):
        array = np.array(value)
        return torch.from_numpy(array) if array.dtype.kind in "biufc" else None
    return value.detach() if isinstance(value, Tensor) else None
