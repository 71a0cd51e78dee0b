"""Groups launches by their position in a step: the third GEMM of every step is one position."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mkbench.errors import BadInput
from mkbench.trace import columns
from mkbench.trace.columns import Cover, Ints, Kernels, group_by, mode_in, ordinal_in, quantile_in
from mkbench.trace.steps import Steps

MAX_POSITIONS = 100_000
_NONE = -1


@dataclass(frozen=True, kw_only=True)
class Position:
    """One launch position. Times are medians over the steps, and other fields the commonest."""

    position: int  # from 1
    kernel: str
    stream: int
    steps: int  # that have it
    median_us: float
    p10_us: float
    p90_us: float
    gap_us: float | None  # negative where it starts before its stream is free, as with PDL
    overlap_us: float
    predecessor: str | None
    beside: str | None  # of the kernels that it overlaps on other streams, the last to end
    grid: tuple[int, ...] | None
    block: tuple[int, ...] | None
    registers: int | None
    shared_bytes: int | None


@dataclass(frozen=True)
class Pair:
    a: Position | None
    b: Position | None

    @property
    def change_us(self) -> float | None:
        return round(self.b.median_us - self.a.median_us, 4) if self.a and self.b else None

    @property
    def ratio(self) -> float | None:
        a, b = self.a, self.b
        return b.median_us / a.median_us if a and b and a.median_us else None


def find_positions(kernels: Kernels, steps: Steps, rows: Ints) -> list[Position]:
    """Find the positions of the launches in `rows`, which must lie in steps that are kept.

    Launches are counted by name and stream, so that streams that race are not mixed up.
    """
    step, name = steps.of_kernel[rows], kernels.name[rows]
    kind = group_by(name, kernels.stream[rows])[0]
    position, first = group_by(kind, ordinal_in(group_by(step, kind)[0]))
    if (count := len(first)) > MAX_POSITIONS:
        raise BadInput(
            f"a step has {count:,} launch positions, over the limit of {MAX_POSITIONS:,}; "
            "narrow them with --kernel, or cut shorter steps with --anchor"
        )
    stream = group_by(kernels.stream)[0]
    previous = columns.previous_in(stream)[rows]
    follows = previous != _NONE
    gap = kernels.start[rows] - columns.running_max_in(stream, kernels.end)[previous]
    start, end = kernels.start[rows], kernels.end[rows]
    # While a kernel runs its own stream is busy, so another is wherever two are.
    two_busy = Cover(*columns.without_overlap(stream, kernels.start, kernels.end), depth=2)
    overlap = two_busy.within(start, end)

    def microseconds(values: Ints, share: float = 0.5, of: Ints = position) -> list[float]:
        found: list[float] = (quantile_in(of, values, count, share) / 1000).round(4).tolist()
        return found

    def usual(values: Ints) -> list[int]:
        found: list[int] = mode_in(position, values, count).tolist()
        return found

    def usual_names(others: Ints) -> list[str | None]:
        names = usual(np.where(others == _NONE, _NONE, kernels.name[others]))
        return [None if each == _NONE else kernels.names[each] for each in names]

    gaps = microseconds(gap[follows], of=position[follows])
    fields = dict(
        kernel=usual_names(rows),
        stream=usual(kernels.stream[rows]),
        steps=np.bincount(position).tolist(),
        median_us=microseconds(end - start),
        p10_us=microseconds(end - start, 0.1),
        p90_us=microseconds(end - start, 0.9),
        gap_us=[None if math.isnan(each) else each for each in gaps],
        overlap_us=microseconds(overlap),
        predecessor=usual_names(previous),
        beside=usual_names(np.where(overlap > 0, _beside(kernels, rows), _NONE)),
    )
    configs = [kernels.configs[each] for each in usual(kernels.config[rows])]
    order = np.lexsort((first, quantile_in(position, ordinal_in(step), count, 0.5)))
    return [
        Position(position=at, **{key: column[i] for key, column in fields.items()}, **configs[i])
        for at, i in enumerate(order.tolist(), 1)
    ]


def _beside(kernels: Kernels, rows: Ints) -> Ints:
    """Find, of the kernels on other streams that start before each row ends, the last to end."""
    ends, streams = kernels.end.tolist(), kernels.stream.tolist()
    # After each kernel: the last to end so far, and the last to end on any other stream than its.
    leaders, seconds = np.empty((2, len(kernels)), np.int64)
    leader, second = 0, _NONE
    for row, end in enumerate(ends):
        elsewhere = streams[row] != streams[leader]
        if end > ends[leader]:
            leader, second = row, leader if elsewhere else second
        elif elsewhere and (second == _NONE or end > ends[second]):
            second = row
        leaders[row], seconds[row] = leader, second
    last = np.searchsorted(kernels.start, kernels.end[rows]) - 1
    own = kernels.stream[leaders[last]] == kernels.stream[rows]
    return np.where(own, seconds[last], leaders[last])


def pair_positions(a: Sequence[Position], b: Sequence[Position]) -> list[Pair]:
    """Pair two traces' launches in order, by name and then by grid, where the counts agree."""
    kinds: list[Callable[[Position], object]] = [
        lambda each: each.kernel,
        lambda each: (each.kernel, each.grid),
        lambda each: None,
    ]
    partner: dict[int, Position] = {}
    for kind in kinds:
        groups: dict[object, tuple[list[Position], list[Position]]] = defaultdict(lambda: ([], []))
        for each in a:
            if each.position not in partner:
                groups[kind(each)][0].append(each)
        for each in b:
            groups[kind(each)][1].append(each)
        b = []
        for left, right in groups.values():
            if len(left) == len(right):
                partner |= zip((each.position for each in left), right, strict=True)
            else:
                b += right
        b.sort(key=lambda each: each.position)
    return [Pair(each, partner.get(each.position)) for each in a] + [Pair(None, each) for each in b]
