"""The one sampling loop. It takes interleaved, order-balanced rounds until it is told to stop."""

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from mkbench.device.base import Device
from mkbench.engine.timing.watch import Watch

SECONDS_PER_SHAPE = {"cuda": 20.0, "cpu": 2.0}
T = TypeVar("T")
Samples = dict[T, list[float]]  # sample i of each list comes from round i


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


def balanced_orders(items: Sequence[T], seed: int) -> Iterator[list[T]]:
    """Yields shuffled orders, each followed by its reverse, so that drift favours no entrant."""
    shuffler = random.Random(seed)
    while True:
        order = shuffler.sample(items, len(items))
        yield order
        yield order[::-1]
