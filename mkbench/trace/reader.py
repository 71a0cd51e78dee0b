"""Picks the kernels, their launches and the step markers out of a trace's events."""

import re
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET

from mkbench.errors import BadInput, CannotJudge
from mkbench.trace.columns import NEVER, Ints, Kernels, Trace
from mkbench.trace.events import Args, Event, id_of, ids, nanoseconds
from mkbench.trace.source import trace_events

MAX_KERNELS = 10_000_000
MAX_DISTINCT = 1_000_000  # names, launch configurations, or step markers
MAX_NAME_CHARACTERS = 1 << 28  # of all the distinct names together
MAX_DURATION_NS = 86_400 * 10**9
_MARKER = "ProfilerStep"
_LAUNCH_CATEGORIES = ("cuda_runtime", "cuda_driver", "runtime")
_NOT_A_KERNEL = re.compile(r"Mem(cpy|set)|(cuda|cu|hip)[A-Z]|(Stream|Context|Event) (Sync|Wait)")


def read_trace(path: Path, gpu: int | None = None) -> Trace:
    """Read one GPU's kernels, by default those of the GPU with the most kernel time."""
    found = _Collector(path)
    for events in trace_events(path):
        found.add(events)
    if not found.rows and found.skipped:
        raise BadInput(f"{path}: damaged: no kernel event has a usable `ts`, `dur` and stream")
    if not found.rows:
        raise CannotJudge(f"{path} has no kernels; record it with ProfilerActivity.CUDA")
    return found.trace(gpu)


class _Collector:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = array("q")  # start, duration, gpu, stream, name, config, correlation
        self.skipped = 0
        self._launches = array("q")  # correlation, time, process
        self._names: dict[str, int] = {}
        self._name_characters = 0
        self._configs: dict[tuple[Any, ...], int] = {}  # by their values as written
        self._markers: dict[tuple[int | None, object], tuple[int, int]] = {}  # by GPU, or None

    def add(self, events: list[Event]) -> None:
        kernels, launches = [], []
        for event in events:
            if event.ph != "X" and event.ph is not UNSET:
                continue
            if not isinstance(event.name, str):
                event.name = "(no name)"
            category = event.cat.lower() if isinstance(event.cat, str) else ""
            if event.name.startswith(_MARKER):
                self._add_marker(event, on_gpu=category.startswith("gpu"))
            elif category == "kernel" or (not category and _looks_like_a_kernel(event)):
                kernels.append(event)
            elif category in _LAUNCH_CATEGORIES:
                launches.append(event)
        self._add_kernels(kernels)
        self._add_launches(launches)

    def _add_launches(self, events: list[Event]) -> None:
        correlations = ids([each.args.correlation for each in events])
        starts = nanoseconds([each.ts for each in events])
        processes = ids([each.pid for each in events])
        for correlation, start, process in zip(correlations, starts, processes, strict=True):
            if correlation is not None and start is not None:
                self._launches.extend((correlation, start, process or 0))

    def _add_kernels(self, events: list[Event]) -> None:
        streams = ids([each.args.stream for each in events], [each.tid for each in events])
        gpus = ids([each.args.device for each in events], [each.pid for each in events])
        correlations = ids([each.args.correlation for each in events])
        columns = zip(events, _times(events), streams, gpus, correlations, strict=True)
        for event, times, stream, gpu, correlation in columns:
            if times is None or stream is None:
                self.skipped += 1
                continue
            if (name := self._names.get(event.name)) is None:
                name = self._new_name(event.name)
            config = self._config_index(event.args)
            self.rows.fromlist([*times, gpu or 0, stream, name, config, correlation or NEVER])
        self._limit(len(self.rows) // 7, MAX_KERNELS, "kernels")

    def _new_name(self, name: str) -> int:
        self._names[name] = len(self._names)
        self._name_characters += len(name)
        self._limit(len(self._names), MAX_DISTINCT, "distinct kernel names")
        self._limit(self._name_characters, MAX_NAME_CHARACTERS, "characters of distinct names")
        return self._names[name]

    def _config_index(self, args: Args) -> int:
        try:
            grid, block = tuple(args.grid[:3]), tuple(args.block[:3])
            written = grid, block, args.registers, args.shared_bytes
            if (index := self._configs.get(written)) is not None:
                return index
        except (TypeError, KeyError):  # a list where a number belongs, or the reverse
            return self._config_index(Args())
        self._configs[written] = len(self._configs)
        self._limit(len(self._configs), MAX_DISTINCT, "distinct launch configurations")
        return self._configs[written]

    def _add_marker(self, event: Event, *, on_gpu: bool) -> None:
        """Add a step marker. Markers with the same number merge, whichever stream has them."""
        if (times := _times([event])[0]) is None:
            return
        name, start, end = event.name, times[0], sum(times)
        numbered = name[-1].isdigit()
        key = (id_of(event.pid) or 0) if on_gpu else None, name[-40:] if numbered else start
        first, last = self._markers.get(key, (start, end))
        self._markers[key] = min(first, start), max(last, end)
        self._limit(len(self._markers), MAX_DISTINCT, "step markers")

    def _limit(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise BadInput(f"{self.path}: over the limit of {limit:,} {what}")

    def trace(self, gpu: int | None) -> Trace:
        rows = np.frombuffer(self.rows, np.int64).reshape(-1, 7)
        gpus, which = np.unique(rows[:, 2], return_inverse=True)
        if gpu is None:
            gpu = int(gpus[np.bincount(which, rows[:, 1]).argmax()])
        elif gpu not in gpus.tolist():
            listed = ", ".join(map(str, gpus[:20]))
            raise BadInput(f"--gpu: {self.path} has no kernels on GPU {gpu}; it has {listed}")
        chosen = np.flatnonzero(rows[:, 2] == gpu)
        # Of kernels that start together, one of no duration ran first.
        order = chosen[np.lexsort([rows[chosen, column] for column in (6, 3, 1, 0)])]
        start, duration, _, stream, name, config, correlation = (each[order] for each in rows.T)
        configs = [
            dict(grid=_sizes(g), block=_sizes(b), registers=id_of(regs), shared_bytes=id_of(shared))
            for g, b, regs, shared in self._configs
        ]
        kernels = Kernels(
            start=start,
            end=start + duration,
            stream=stream,
            name=name,
            config=config,
            launched=self._launch_times(correlation),
            names=list(self._names),
            configs=configs,
        )
        on_host, on_gpu = (
            sorted(span for (where, _), span in self._markers.items() if where == wanted)
            for wanted in (None, gpu)
        )
        return Trace(kernels, gpu, gpus.tolist(), on_host, on_gpu, self.skipped)

    def _launch_times(self, correlation: Ints) -> Ints:
        """Look up launch times by correlation id, ignoring ids that several processes use."""
        known, times, processes = np.frombuffer(self._launches, np.int64).reshape(-1, 3).T
        if not len(known):
            return np.full(len(correlation), NEVER)
        known, first, which = np.unique(known, return_index=True, return_inverse=True)
        shared = np.bincount(which, processes != processes[first][which]) > 0
        at = np.searchsorted(known, correlation).clip(max=len(known) - 1)
        return np.where((known[at] == correlation) & ~shared[at], times[first[at]], NEVER)


def _looks_like_a_kernel(event: Event) -> bool:
    args = event.args
    on_a_stream = args.stream is not UNSET or args.grid != () or str(event.tid).startswith("stream")
    return on_a_stream and not _NOT_A_KERNEL.match(event.name)


def _times(events: list[Event]) -> list[tuple[int, int] | None]:
    """Parse each event's start and duration, or give None where they are unusable."""
    starts, durations = nanoseconds([e.ts for e in events]), nanoseconds([e.dur for e in events])
    return [
        None if start is None or dur is None or not 0 <= dur <= MAX_DURATION_NS else (start, dur)
        for start, dur in zip(starts, durations, strict=True)
    ]


def _sizes(values: tuple[object, ...]) -> tuple[int, ...] | None:
    return tuple(size for each in values if (size := id_of(each)) is not None) or None
