"""Compares the served cells with each other lane, at that lane's best knobs on each shape."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from mkbench.judge.served import by_shape, compare_cells
from mkbench.judge.stats import FASTER
from mkbench.judge.verdict import Summary, summary
from mkbench.record.types import Cell, Record
from mkbench.spec.sweep import FLOOR


@dataclass(frozen=True)
class Rival:
    lane: str
    regime: str
    speedup: Summary  # its time over the served cell's, so `best` is where it comes closest
    shapes: int  # on which both were timed
    wins: int  # on which the served cell is FASTER


def rivals_of(record: Record) -> list[Rival]:
    sweep, rivals = record.run.sweep, []
    for (lane, regime), pairs in rival_pairs(record).items():
        speedup = summary([(own, _us(other) / _us(own)) for own, other in pairs])
        words = [compare_cells(*pair, sweep.threshold, len(pairs)).word for pair in pairs]
        assert speedup is not None
        rivals.append(Rival(lane, regime, speedup, len(pairs), words.count(FASTER)))
    return rivals


def _us(cell: Cell) -> float:
    return statistics.median(cell.samples_us)


def rival_pairs(record: Record) -> dict[tuple[str, str], list[tuple[Cell, Cell]]]:
    """Pair each served cell with each other lane's best cell on its shape, by lane and regime."""
    sweep, pairs = record.run.sweep, defaultdict(list)
    lanes = dict.fromkeys(v.lane for v in sweep.variants if v.lane not in (sweep.served, FLOOR))
    for regime in sweep.regimes:
        for cells in by_shape(record.cells, regime).values():
            timed = sorted((c for c in cells if c.samples_us), key=_us)
            own = next((c for c in cells if c.samples_us and sweep.is_served(c.variant)), None)
            for lane in lanes:
                if own and (best := next((cell for cell in timed if cell.lane == lane), None)):
                    pairs[lane, regime].append((own, best))
    return pairs
