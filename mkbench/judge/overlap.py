"""Measures how much of a lane's time is exposed when it runs beside a background cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from mkbench.judge.stats import compare
from mkbench.record.types import Overlap


@dataclass(frozen=True)
class Together:
    median_us: float
    exposed_us: float  # beyond the background's time alone
    margin_us: float | None  # half the width of its interval


@dataclass(frozen=True)
class Exposure:
    lane_alone_us: float
    background_alone_us: float
    background_first: Together
    lane_first: Together


def exposure_of(overlap: Overlap) -> Exposure:
    background = median(overlap.background_us)

    def together(samples: Sequence[float]) -> Together:
        found = compare(samples, overlap.background_us, 0, 1).spoilt_by(overlap.disturbed)
        margin = background * (found.high - found.low) / 2 if found.high and found.low else None
        return Together(median(samples), median(samples) - background, margin)

    orders = map(together, (overlap.background_first_us, overlap.lane_first_us))
    return Exposure(median(overlap.lane_us), background, *orders)
