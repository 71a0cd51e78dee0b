"""The one sampling loop. It takes interleaved, order-balanced rounds until it is told to stop."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from mkbench.device.base import Device
from mkbench.judge.health import Reading, disturbance, health_of
from mkbench.record.types import Health

SECONDS_PER_SHAPE = {"cuda": 20.0, "cpu": 2.0}
MAX_REPEATS = 20  # of disturbed rounds, for one shape
LEAST_REPEATS = 2  # even where its time is up
PAUSE_S = 0.05
T = TypeVar("T")
Samples = dict[T, list[float]]  # sample i of each list comes from round i


class Watch:
    """Keeps an eye on the card between rounds, and says when one must be taken again."""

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


@dataclass(frozen=True)
class Stop(Generic[T]):
    """Says when enough rounds have been taken."""

    most: int
    least: int  # after these, a disturbed card or the end of `seconds` stops the rounds
    seconds: float = math.inf
    is_clear: Callable[[int, Samples[T]], bool] = lambda rounds, samples: False

    def reached(self, rounds: int, samples: Samples[T], watch: Watch) -> bool:
        balanced = rounds >= self.least and rounds % 2 == 0
        cut_short = balanced and bool(watch.disturbed or watch.is_late)
        return rounds >= self.most or cut_short or self.is_clear(rounds, samples)


def sample_rounds(
    device: Device,
    entrants: Sequence[T],
    take_round: Callable[[list[T]], Mapping[T, float]],
    stop: Stop[T],
    seed: int,
) -> tuple[Samples[T], Watch]:
    """Takes rounds, and repeats disturbed ones. `take_round` times in the order given."""
    samples: Samples[T] = {each: [] for each in entrants}
    watch = Watch(device, time.monotonic() + stop.seconds)
    for rounds, order in enumerate(balanced_orders(entrants, seed), 1):
        taken = take_round(order)
        while watch.asks_for_a_repeat():
            taken = take_round(order)
        for entrant, sample_us in taken.items():
            samples[entrant].append(round(sample_us, 4))
        if stop.reached(rounds, samples, watch):
            break
    return samples, watch


def medians_us(
    device: Device, entrants: Sequence[T], sample_us: Callable[[T], float], rounds: int, seed: int
) -> dict[T, float]:
    """Takes a fixed number of rounds, and returns each entrant's median."""
    samples, _ = sample_rounds(
        device, entrants, lambda order: {e: sample_us(e) for e in order}, Stop(rounds, rounds), seed
    )
    return {entrant: statistics.median(each) for entrant, each in samples.items()}


def balanced_orders(items: Sequence[T], seed: int) -> Iterator[list[T]]:
    """Yields shuffled orders, each followed by its reverse, so that drift favours no entrant."""
    shuffler = random.Random(seed)
    while True:
        order = shuffler.sample(items, len(items))
        yield order
        yield order[::-1]
