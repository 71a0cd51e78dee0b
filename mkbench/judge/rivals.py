"""The served cells against each other lane, at that lane's best knobs on each shape."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from mkbench.judge.served import by_shape
from mkbench.judge.stats import FASTER, compare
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
    for (lane, regime), races in races_of(record).items():
        speedup = summary([(own, _us(other) / _us(own)) for own, other in races])
        words = [
            compare(own.samples_us, other.samples_us, sweep.threshold, len(races))
            .spoilt_by(own.disturbed, other.disturbed)
            .word
            for own, other in races
        ]
        assert speedup is not None
        rivals.append(Rival(lane, regime, speedup, len(races), words.count(FASTER)))
    return rivals


def _us(cell: Cell) -> float:
    return statistics.median(cell.samples_us)


def races_of(record: Record) -> dict[tuple[str, str], list[tuple[Cell, Cell]]]:
    """For each lane and regime: a served cell and that lane's best, on each shape with both."""
    sweep, races = record.run.sweep, defaultdict(list)
    lanes = dict.fromkeys(v.lane for v in sweep.variants if v.lane not in (sweep.served, FLOOR))
    for regime in sweep.regimes:
        for cells in by_shape(record.cells, regime).values():
            timed = sorted((c for c in cells if c.samples_us), key=_us)
            own = next((c for c in cells if c.samples_us and sweep.is_served(c.variant)), None)
            for lane in lanes:
                if own and (best := next((cell for cell in timed if cell.lane == lane), None)):
                    races[lane, regime].append((own, best))
    return races
