"""Compares each served cell of a sweep with its baseline and its floor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mkbench.judge.ranking import rank
from mkbench.judge.stats import SLOWER, UNDECIDED, Comparison, compare
from mkbench.record.types import Cell
from mkbench.spec.sweep import FLOOR, KnownSlower, ShapeKey, Sweep, Variant, shape_key

IMPOSSIBLE_RATE = 1.5  # times the floor's, in bytes per second
TOO_FAST = "an impossible rate: it is too fast to have read all of its cold inputs"


@dataclass(frozen=True)
class Served:
    cell: Cell
    baseline: Cell | None
    floor: Cell | None
    comparison: Comparison | None
    known: KnownSlower | None  # the accepted loss that covers this shape
    limit: float  # the ratio to the baseline beyond which it fails

    @property
    def over_floor(self) -> float | None:
        if not (self.cell.median_us and self.floor and self.floor.median_us):
            return None
        return self.cell.median_us / self.floor.median_us

    @property
    def too_slow(self) -> bool:
        found = self.comparison
        return found is not None and found.word == SLOWER and found.ratio > self.limit

    @property
    def may_be_too_slow(self) -> bool:
        found = self.comparison
        if found is None or self.too_slow:
            return False
        return found.high is None or found.high > self.limit


def compare_cells(cell: Cell, other: Cell, threshold: float, comparisons: int) -> Comparison:
    found = compare(cell.samples_us, other.samples_us, threshold, comparisons)
    return found.spoilt_by(cell.disturbed, other.disturbed)


def by_shape(cells: Iterable[Cell], regime: str | None) -> dict[ShapeKey, list[Cell]]:
    grouped = defaultdict(list)
    for cell in cells:
        if cell.regime == regime:
            grouped[shape_key(cell.shape)].append(cell)
    return dict(grouped)


def too_fast(cells: Sequence[Cell]) -> list[Cell]:
    """Find cells that far outrun the floor. This only warns, as a kernel may skip bytes."""
    floors = {(shape_key(c.shape), c.regime): c for c in cells if c.lane == FLOOR}

    def beats(cell: Cell, floor: Cell | None) -> bool:
        if not (floor and floor.median_us and floor.cold_bytes and cell.median_us):
            return False
        share = min((cell.cold_bytes or 0) / floor.cold_bytes, 1)
        return cell.median_us * IMPOSSIBLE_RATE < floor.median_us * share

    cold = (cell for cell in cells if cell.regime != "warm")
    return [cell for cell in cold if beats(cell, floors.get((shape_key(cell.shape), cell.regime)))]


def served_variants(sweep: Sweep) -> list[Variant]:
    return [variant for variant in sweep.variants if variant.lane == sweep.served]


def judged_variants(sweep: Sweep) -> list[Variant]:
    return [each for each in sweep.variants if sweep.is_served(each) and each != sweep.baseline]


def comparisons_in(sweep: Sweep) -> int:
    return len(sweep.shapes) * len(judged_variants(sweep)) if sweep.baseline else 0


def judge_shape(sweep: Sweep, cells: Sequence[Cell]) -> list[Served]:
    """Judge the served cells among those of one shape and regime."""
    found = {cell.variant: cell for cell in cells}
    judged = judged_variants(sweep)
    baseline = found.get(sweep.baseline) if sweep.baseline and judged else None
    rows = []
    for variant in judged or filter(sweep.is_served, sweep.variants):
        if not (cell := found.get(variant)):
            continue
        comparison = None
        if baseline and baseline.samples_us and cell.samples_us:
            comparison = compare_cells(cell, baseline, sweep.threshold, comparisons_in(sweep))
        covering = [each for each in sweep.known_slower if each.shape.items() <= cell.shape.items()]
        known = max(covering, key=lambda each: each.up_to, default=None)
        limit = max(1 + sweep.threshold, known.up_to if known else 0)
        rows.append(Served(cell, baseline, found.get(Variant(FLOOR)), comparison, known, limit))
    return rows


def is_clear(sweep: Sweep, cells: Sequence[Cell]) -> bool:
    """Say whether more rounds of this shape would change neither the verdict nor the winner."""
    judged = [cell for cell in cells if cell.regime == sweep.regimes[0]]
    for row in judge_shape(sweep, judged):
        if row.may_be_too_slow or (row.comparison and row.comparison.word == UNDECIDED):
            return False
    return rank(sweep, judged).clear
