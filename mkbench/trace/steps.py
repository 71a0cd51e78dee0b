"""Cuts a trace into steps, and finds the warm-up among them."""

from dataclasses import dataclass, replace

import numpy as np

from mkbench.errors import BadInput
from mkbench.trace.columns import group_by, previous_in, quantile_in
from mkbench.trace.kernels import NEVER, Ints, Kernels, Trace

OUTSIDE = -1
GAP_TOLERANCE = 0.2  # how far a period's count of kernels may stray, and still be regular
MOSTLY = 2 / 3  # of the periods must be regular, and of the kernels must lie in them
WARM_UP_SLOWER = 1.5  # times the slowest of the later steps
LEAST_FOR_WARM_UP = 4


@dataclass(frozen=True)
class Steps:
    of_kernel: Ints  # from 0, or OUTSIDE
    count: int
    source: str  # "anchor", "markers", "period" or "whole trace"
    anchor: str | None = None
    warm_up: int = 0  # leading steps that are left out
    why_warm_up: str | None = None

    @property
    def kept(self) -> int:
        return self.count - self.warm_up

    @property
    def kept_rows(self) -> Ints:
        return np.flatnonzero(self.of_kernel >= self.warm_up)


def find_steps(trace: Trace, main_stream: int, anchor: str | None) -> Steps:
    kernels = trace.kernels
    if anchor is not None:
        exact = np.array([name == anchor for name in kernels.names])[kernels.name]
        rows = np.flatnonzero(exact) if exact.any() else matching(kernels, (anchor,), "--anchor")
        return _cut_at(kernels, rows, "anchor", anchor)
    if trace.markers and (marked := _marked(trace)).of_kernel.max() != OUTSIDE:
        return marked
    on_main = np.flatnonzero(kernels.stream == main_stream)
    if period := _period(kernels.name[on_main]):
        name, rows = period[0], on_main[period[1]]
        # Steps begin where the trace does, even if that is on another stream.
        opening = np.flatnonzero(kernels.name == kernels.name[0])
        if np.array_equal(np.searchsorted(rows, opening, "right"), np.arange(len(rows))):
            name, rows = kernels.name[0], opening
        return _cut_at(kernels, rows, "period", kernels.names[name])
    return Steps(np.zeros(len(kernels), np.int64), 1, "whole trace")


def matching(kernels: Kernels, texts: tuple[str, ...], option: str) -> Ints:
    if len(rows := np.flatnonzero(kernels.named(texts))):
        return rows
    present = (kernels.names[each] for each in np.unique(kernels.name))
    near = next((name for name in present if texts[0].lower() in name.lower()), None)
    hint = f"; case counts, and one is {near[:100]!r}" if near else ""
    wanted = " or ".join(repr(text[:100]) for text in texts)
    raise BadInput(f"{option}: no kernel's name holds {wanted}{hint}")


def _cut_at(kernels: Kernels, rows: Ints, source: str, anchor: str) -> Steps:
    starts = np.unique(kernels.start[rows])
    return Steps(np.searchsorted(starts, kernels.start, "right") - 1, len(starts), source, anchor)


def _marked(trace: Trace) -> Steps:
    """The host runs ahead of the GPU, so a kernel belongs to the step that launched it."""
    kernels, (starts, ends) = trace.kernels, np.array(trace.markers).T
    known = (kernels.launched != NEVER) & trace.markers_on_host
    time = np.where(known, kernels.launched, kernels.start)
    step = np.searchsorted(starts, time, "right") - 1
    late = (known | (not trace.markers_on_host)) & (time > ends[step])
    return Steps(np.where(late, OUTSIDE, step), len(starts), "markers")


def _period(names: Ints) -> tuple[int, Ints] | None:
    """The kernel that recurs evenly at the longest distance, and where its periods begin.

    Distances are counted in kernels, since a slow host stretches them in time.
    """
    total, counts = len(names), np.bincount(names)
    previous = previous_in(names)
    again = np.flatnonzero(previous >= 0)
    owner, gaps = names[again], again - previous[again]
    usual = np.nan_to_num(quantile_in(owner, gaps, len(counts), 0.5))
    near = np.abs(gaps - usual[owner]) <= GAP_TOLERANCE * usual[owner]
    regular = np.bincount(owner[near], minlength=len(counts))
    fits = (counts > 2) & (regular >= MOSTLY * (counts - 1)) & (counts * usual >= MOSTLY * total)
    fits |= (counts == 2) & (2 * usual == total)  # one gap shows no regularity by itself
    if not fits.any():
        return None
    # Of those with about that period, one that is missing from no step, and of these the first.
    score = np.where(fits & (usual >= (1 - GAP_TOLERANCE) * usual[fits].max()), regular, -1)
    name = int(names[(score[names] == score.max()).argmax()])
    rows = np.flatnonzero(names == name)
    # It may run anywhere in its step. If the last period is short, the rest comes before it.
    before = round(usual[name]) - (total - rows[-1])
    return name, rows - before if 0 < before <= rows[0] else rows


def without_warm_up(kernels: Kernels, steps: Steps) -> Steps:
    """Leaves out the leading steps that are unlike the whole later half of the trace."""
    if steps.count < LEAST_FOR_WARM_UP:
        return steps
    rows, half = steps.kept_rows, steps.count // 2
    step, name = steps.of_kernel[rows], kernels.name[rows]
    later = step >= half
    if not later.any():
        return steps
    time = np.bincount(step, kernels.end[rows] - kernels.start[rows], steps.count)
    first, last = np.full(steps.count, -(NEVER + 1)), np.full(steps.count, NEVER)
    np.minimum.at(first, step, kernels.start[rows])
    np.maximum.at(last, step, kernels.end[rows])
    span = np.where(last > first, last - first, 0)
    slow = (time > WARM_UP_SLOWER * time[half:].max()) | (span > WARM_UP_SLOWER * span[half:].max())
    # Other kernels mean something only where the later steps keep to the same ones.
    _, once_a_step = group_by(step[later], name[later])
    steps_with = np.bincount(name[later][once_a_step], minlength=len(kernels.names))
    settled = (steps_with[name[later]] > 1).all()
    strange = settled & (np.bincount(step[steps_with[name] == 0], minlength=steps.count) > 0)
    warm_up = int((~(slow | strange)).argmax())
    reasons = {
        f"over {WARM_UP_SLOWER} x as slow as any in the later half": slow,
        "with kernels that the later half never runs": strange,
    }
    why = ", or ".join(text for text, flags in reasons.items() if flags[:warm_up].any())
    return replace(steps, warm_up=warm_up, why_warm_up=why or None)
