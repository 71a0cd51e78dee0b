"""Ranks a lane's knob settings on one shape: the winner, its ties, and what `auto` picks."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from mkbench.judge.stats import SLOWER, UNDECIDED, compare
from mkbench.record.types import Cell
from mkbench.spec.outline import AUTO
from mkbench.spec.sweep import Sweep, Variant


@dataclass(frozen=True)
class Ranking:
    winner: Variant | None = None
    ties: frozenset[Variant] = frozenset()
    picks: frozenset[Variant] = frozenset()  # the settings that `auto` resolved to
    clear: bool = True  # whether every tie is known to be within the threshold


def rank(sweep: Sweep, cells: Sequence[Cell]) -> Ranking:
    """Rank the served lane's settings among the cells of one shape and regime."""
    own = [cell for cell in cells if cell.lane == sweep.served]
    fixed = [cell for cell in own if AUTO not in cell.knobs.values()]
    picks, repeats = set(), set()
    for ruled in own:
        if AUTO in ruled.knobs.values() and ruled.launches:
            for cell in fixed:
                if cell.resolved_knobs == ruled.resolved_knobs:
                    picks.add(cell.variant)
                    repeats.add(ruled.variant)
    timed = [cell for cell in own if cell.samples_us and cell.variant not in repeats]
    if any(cell.disturbed for cell in timed):
        return Ranking(picks=frozenset(picks))
    if len(timed) < 2:
        return Ranking(timed[0].variant if timed and len(own) > 1 else None, picks=frozenset(picks))
    best = min(timed, key=lambda cell: statistics.median(cell.samples_us))
    others = [cell for cell in timed if cell is not best]
    words = {
        cell.variant: compare(cell.samples_us, best.samples_us, sweep.threshold, len(others)).word
        for cell in others
    }
    ties = frozenset(variant for variant, word in words.items() if word != SLOWER)
    return Ranking(best.variant, ties, frozenset(picks), UNDECIDED not in words.values())
