"""Keeps an eye on the card between rounds, and says when one must be taken again."""

import time
from dataclasses import replace

from mkbench.device.base import Device
from mkbench.judge.health import Reading, disturbance, health_of
from mkbench.record.types import Health

MAX_REPEATS = 20  # for one shape
LEAST_REPEATS = 2  # even where its time is up
PAUSE_S = 0.05


class Watch:
    def __init__(self, device: Device, deadline: float) -> None:
        self._device, self._deadline = device, deadline
        self._readings: list[Reading] = []
        self._repeats = 0
        self.disturbed: str | None = None  # set once a disturbed round has had to be kept
        self._read()

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def asks_for_a_repeat(self) -> bool:
        """Says whether the round that has just ended must be taken again."""
        self._read()
        if not self._readings or self.disturbed:
            return False
        if not (cause := disturbance(*self._readings[-2:])):
            return False
        if self._repeats >= (LEAST_REPEATS if self.is_late else MAX_REPEATS):
            self.disturbed = f"{cause}, even after {self._repeats} rounds were repeated"
            return False
        self._repeats += 1
        time.sleep(PAUSE_S)
        self._read()
        return True

    def health(self) -> Health | None:
        if not self._readings:
            return None
        seen = health_of(self._readings, self._device.busy_neighbours())
        return replace(seen, repeated_rounds=self._repeats)

    def _read(self) -> None:
        if reading := self._device.health():
            self._readings.append(reading)
