"""Sums up what each stream ran, and how much of it the main stream does not hide."""

import re
from dataclasses import dataclass

import numpy as np

from mkbench.errors import BadInput
from mkbench.trace.columns import Cover, Ints, Kernels, group_by, quantile_in, without_overlap
from mkbench.trace.steps import Steps

MAX_STREAMS = 100_000
_COLLECTIVE = re.compile("[nr]ccl", re.IGNORECASE)  # these mostly wait for other GPUs


@dataclass(frozen=True)
class Stream:
    stream: int
    kernels: int
    kernel_time_us: float
    busy_us: float
    exposed_us: float  # in the median step


@dataclass(frozen=True)
class Exposed:
    """A kernel off the main stream. Its times are those of the median step."""

    kernel: str
    streams: list[int]
    launches: int
    steps: int  # that it runs in
    busy_us: float
    exposed_us: float


@dataclass(frozen=True)
class Matched:
    """Some launches taken together, in the median step."""

    kernel_time_us: float
    busy_us: float


def pick_main_stream(kernels: Kernels, wanted: int | None) -> tuple[int, str]:
    """Choose the main stream, and return it with the reason."""
    streams, which = np.unique(kernels.stream, return_inverse=True)
    if len(streams) > MAX_STREAMS:
        raise BadInput(f"over the limit of {MAX_STREAMS:,} streams")
    if wanted is not None:
        if wanted not in streams.tolist():
            listed = ", ".join(map(str, streams[:20]))
            raise BadInput(f"--main-stream: no kernels ran on stream {wanted}; try {listed}")
        return wanted, "as --main-stream says"
    if len(streams) == 1:
        return int(streams[0]), "the only one"
    collective = np.array([bool(_COLLECTIVE.search(name)) for name in kernels.names])[kernels.name]
    counted = collective if collective.all() else ~collective
    time = np.bincount(which[counted], (kernels.end - kernels.start)[counted], len(streams))
    time = np.where(np.bincount(which[counted], minlength=len(streams)), time, -1)
    why = "the most kernel time"
    if not counted.all():
        why += ", not counting NCCL and RCCL kernels"
    if (tied := int((time == time.max()).sum())) > 1:
        why += f"; the lowest id of {tied} that tie"
    return int(streams[time.argmax()]), why


def summarise_streams(kernels: Kernels, steps: Steps, main: Cover) -> list[Stream]:
    stream, first = group_by(kernels.stream)
    start, end = without_overlap(stream, kernels.start, kernels.end)
    rows = steps.kept_rows
    _, _, exposed = _per_step(kernels, steps, main, rows, stream[rows], len(first))
    summed = (np.bincount(stream, kernels.end - kernels.start) / 1000).tolist()
    busy = (np.bincount(stream, end - start) / 1000).tolist()
    ids, launches = kernels.stream[first].tolist(), np.bincount(stream).tolist()
    return [*map(Stream, ids, launches, summed, busy, exposed)]


def exposed_kernels(kernels: Kernels, steps: Steps, main: Cover, main_stream: int) -> list[Exposed]:
    """List the kernels off the main stream, the most exposed first."""
    rows = steps.kept_rows
    rows = rows[kernels.stream[rows] != main_stream]
    name, first = group_by(kernels.name[rows])
    streams: list[list[int]] = [[] for _ in first]
    for row in group_by(name, kernels.stream[rows])[1]:
        streams[name[row]].append(int(kernels.stream[rows[row]]))
    names = [kernels.names[each] for each in kernels.name[rows[first]]]
    per_step = _per_step(kernels, steps, main, rows, name, len(first))
    found = map(Exposed, names, streams, np.bincount(name).tolist(), *per_step)
    return sorted(found, key=lambda each: (-each.exposed_us, -each.busy_us, each.kernel))


def summarise_matched(kernels: Kernels, steps: Steps, rows: Ints) -> Matched:
    step = steps.of_kernel[rows] - steps.warm_up_steps
    whole = kernels.start[rows], kernels.end[rows]
    summed, busy = (
        float(np.median(np.bincount(step, end - start, steps.kept))) / 1000
        for start, end in (whole, without_overlap(step, *whole))
    )
    return Matched(summed, busy)


def _per_step(
    kernels: Kernels, steps: Steps, main: Cover, rows: Ints, group: Ints, groups: int
) -> tuple[list[int], list[float], list[float]]:
    """Count each group's steps, and its busy and exposed µs in the median step."""
    cell, first = group_by(group, steps.of_kernel[rows])
    start, end = without_overlap(cell, kernels.start[rows], kernels.end[rows])
    busy, exposed = (
        quantile_in(group[first], np.bincount(cell, time), groups, 0.5, steps.kept) / 1000
        for time in (end - start, end - start - main.within(start, end))
    )
    return np.bincount(group[first], minlength=groups).tolist(), busy.tolist(), exposed.tolist()
