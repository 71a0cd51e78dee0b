"""Sums up the times of a lane's steps by their names."""

import statistics
from dataclasses import dataclass

from mkbench.judge.served import grouped
from mkbench.record.types import StepTimes


@dataclass(frozen=True)
class Kind:
    """The steps of one name. The times are the mean step's."""

    name: str
    count: int
    us: float
    floor_us: float | None

    @property
    def total_us(self) -> float:
        return self.count * self.us

    @property
    def over_floor(self) -> float | None:
        """Give the ratio, unless the floor is too small a part of the time to mean anything."""
        return self.us / self.floor_us if self.floor_us and 100 * self.floor_us > self.us else None


def kinds_of(reading: StepTimes) -> list[Kind]:
    """List them in the order of their first steps."""
    return [
        Kind(
            name,
            len(steps),
            statistics.fmean(step.added_us for step in steps),
            reading.floor_of(statistics.fmean(step.bytes_read for step in steps)),
        )
        for name, steps in grouped(reading.steps, lambda step: step.name).items()
    ]
