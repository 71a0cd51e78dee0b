"""Measures how often the verdicts were right, over comparisons whose true answer is known."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from mkbench.judge.served import by_shape
from mkbench.judge.stats import FASTER, SAME, SLOWER, Comparison, compare
from mkbench.record.types import Record

FIRST, SECOND = "first", "second"
MOST_FALSE_ALARMS, LEAST_SAME, LEAST_DETECTED = 0.01, 0.90, 0.95


@dataclass(frozen=True)
class Calibration:
    threshold: float
    identical: int
    false_alarms: int  # identical pairs called faster or slower
    same: int
    planted: int
    detected: int
    slowdown: float  # that was planted: the median over all planted pairs' rounds
    resolution: float | None  # the least slowdown whose interval would exclude 1 in 95% of pairs
    kernel_us: float
    rounds: float  # the mean
    seconds_per_cell: float  # the mean
    most_seconds: float

    @property
    def shortfalls(self) -> Iterator[str]:
        if self.false_alarms > MOST_FALSE_ALARMS * self.identical:
            yield f"{self.false_alarms} of {self.identical} identical pairs were called different"
        if self.same < LEAST_SAME * self.identical:
            yield f"only {self.same} of {self.identical} identical pairs were called SAME"
        if self.detected < LEAST_DETECTED * self.planted:
            yield f"only {self.detected} of {self.planted} planted slowdowns were found"

    @property
    def flaw(self) -> str | None:
        """Say why these rates would prove too little however good they are, if they would."""
        if self.identical * MOST_FALSE_ALARMS < 1:
            return f"{self.identical} pairs are too few to show a rate of {MOST_FALSE_ALARMS:.0%}"
        if not 1.5 * self.threshold <= self.slowdown <= 2.5 * self.threshold:
            return f"the planted slowdown came out at {self.slowdown:.1%}, not twice the threshold"
        return None


def calibration_of(record: Record) -> Calibration | None:
    """Judge each pair as a sweep of its own. Return None until there is a pair of each kind."""
    threshold = record.run.sweep.threshold
    shapes = by_shape(record.cells, "chain").values()
    timed = ({cell.lane: cell for cell in cells if cell.samples_us} for cells in shapes)
    pairs = [(each[FIRST], each[SECOND]) for each in timed if FIRST in each and SECOND in each]
    identical, planted, ratios = [], [], []
    for first, second in pairs:
        found = compare(second.samples_us, first.samples_us, threshold, 1)
        if second.shape.get("extra"):
            planted.append(found.spoilt_by(second.disturbed))
            ratios += [b / a for a, b in zip(first.samples_us, second.samples_us, strict=False)]
        else:
            identical.append(found.spoilt_by(second.disturbed))
    if not (identical and planted):
        return None
    return Calibration(
        threshold=threshold,
        identical=len(identical),
        false_alarms=sum(each.word in (FASTER, SLOWER) for each in identical),
        same=sum(each.word == SAME for each in identical),
        planted=len(planted),
        detected=sum(each.word == SLOWER for each in planted),
        slowdown=statistics.median(ratios) - 1,
        resolution=_resolution(identical),
        kernel_us=statistics.median(cell.median_us or 0 for cell, _ in pairs),
        rounds=statistics.fmean(len(cell.samples_us) for cell, _ in pairs),
        seconds_per_cell=statistics.fmean(cell.took_s or 0 for cell, _ in pairs),
        most_seconds=max(cell.took_s or 0 for cell, _ in pairs),
    )


def _resolution(identical: list[Comparison]) -> float | None:
    """Find the least slowdown that would lift nearly all identical pairs' intervals above 1."""
    needed = sorted(1 / each.low - 1 if each.low else math.inf for each in identical)
    least = needed[math.ceil(LEAST_DETECTED * len(needed)) - 1]
    return max(least, 0.0) if math.isfinite(least) else None
