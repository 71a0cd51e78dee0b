"""Runs a search's own choice of settings against the times that an exhaustive run recorded."""

from collections import deque
from collections.abc import Iterable
from functools import partial

from mkbench.engine.search.ledger import Ledger
from mkbench.engine.search.strategy import propose
from mkbench.record.types import PLANNING, Attempt
from mkbench.spec.space import Point, Space

UNDER_WAY = 24  # settings that have no time yet when the next is chosen, as on 16 cores


def launched(attempts: Iterable[Attempt]) -> list[Attempt]:
    """List the settings that cost something, which those that the lane refuses do not."""
    return [each for each in attempts if each.step != PLANNING]


def replay(space: Space, exhaustive: Iterable[Attempt], tries: int, seed: int) -> float:
    """Give the best time that so many tries find, over the best of all."""
    known = {space.point(each.knobs): each for each in exhaustive}
    ledger = Ledger(space, [space.default], (), seed, partial(propose, forest=True))
    waiting = deque[Point]()
    for _ in range(tries):
        while len(waiting) < UNDER_WAY and (point := ledger.take()) is not None:
            if known[point].step == PLANNING:
                ledger.add(known[point])
            else:
                waiting.append(point)
        if waiting:
            ledger.add(known[waiting.popleft()])
    return _best_us(ledger.latest.values()) / _best_us(known.values())


def _best_us(attempts: Iterable[Attempt]) -> float:
    return min(filter(None, (each.median_us for each in attempts)))
