"""Finds the step in a sequence of kernels that has no markers.

Distances are counted in kernels, since a slow host stretches them in time. Several things recur in
a decode trace: layers, steps, and housekeeping that runs every few steps.
"""

from dataclasses import dataclass

import numpy as np

from mkbench.trace.columns import Ints, previous_in, quantile_in

TOLERANCE = 0.2  # how far a period's count of kernels may stray, and still be regular
MOSTLY = 2 / 3  # of the periods must be regular, and of the kernels must lie in them
LAYERED = 3  # a period with this many launches for each of its kernels is made of layers
_TRIED = 20  # distances between kernels that run only twice


@dataclass(frozen=True)
class Period:
    name: int
    rows: Ints  # of its launches
    length: int
    alike: int  # how many kernels recur once in this period
    layered: bool


def find_period(names: Ints) -> tuple[Period | None, Period | None]:
    """Find the period that is likeliest to be a step, and the next likeliest."""
    periods: list[Period | None] = [*_periods(names), None, None]
    longest, second = periods[:2]
    if longest and second and second.layered and second.alike > longest.alike:
        return second, longest  # the longer one is housekeeping
    if longest and not longest.layered and _lies_within_one_step(names, longest):
        return None, longest
    return longest, second


def _periods(names: Ints) -> list[Period]:
    """Find the two longest periods at which some kernel recurs regularly."""
    total, counts = len(names), np.bincount(names)
    previous = previous_in(names)
    again = np.flatnonzero(previous >= 0)
    owner, gaps = names[again], again - previous[again]
    usual = np.nan_to_num(quantile_in(owner, gaps, len(counts), 0.5))
    near = np.abs(gaps - usual[owner]) <= TOLERANCE * usual[owner]
    regular = np.bincount(owner[near], minlength=len(counts))
    spans = counts * usual >= MOSTLY * total
    fits = spans & (counts > 2) & (regular >= MOSTLY * (counts - 1))
    # One gap shows no regularity by itself, so all that lies in it must repeat.
    twice = spans & (counts == 2) & (2 * usual <= total)
    for gap in np.unique(usual[twice]).astype(np.int64)[-_TRIED:]:
        fits |= twice & (usual == gap) & ((names[:-gap] == names[gap:]).sum() >= gap)
    periods: list[Period] = []
    while fits.any() and len(periods) < 2:
        alike = fits & (usual >= (1 - TOLERANCE) * usual[fits].max())
        fits &= ~alike
        # One that is missing from no period, and of those the first.
        score = np.where(alike, regular, -1)
        name = int(names[(score[names] == score.max()).argmax()])
        layered = bool(usual[name] >= LAYERED * (counts >= counts[name]).sum())
        rows = np.flatnonzero(names == name)
        periods.append(Period(name, rows, round(usual[name]), int(alike.sum()), layered))
    return periods


def _lies_within_one_step(names: Ints, period: Period) -> bool:
    """Say whether a period is a layer: unique kernels come before it, and two or more after."""
    once = np.bincount(names)[names] == 1
    return bool(once[: period.rows[0]].any() and once[period.rows[-1] :].sum() >= 2)
