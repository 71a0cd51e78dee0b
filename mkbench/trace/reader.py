"""Picks the kernels, their launches and the step markers out of a trace's events."""

import re
from array import array
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from mkbench.errors import BadInput, CannotJudge
from mkbench.trace.kernels import NEVER, Config, Ints, Kernels, Trace
from mkbench.trace.source import trace_events

MAX_KERNELS = 10_000_000
MAX_DISTINCT = 1_000_000  # names, launch configurations, or step markers
MAX_NAME_CHARACTERS = 1 << 28  # of all the distinct names together
MAX_NS = 45 * 10**17  # as an epoch time, the year 2112; the difference of two fits an int64
MAX_DURATION_NS = 86_400 * 10**9
_THOUSAND = Decimal(1000)
_MAX_ID = 1 << 63
_MARKER = "ProfilerStep"
_LAUNCH_CATEGORIES = ("cuda_runtime", "cuda_driver", "runtime")
_NOT_A_KERNEL = re.compile(r"Mem(cpy|set)|(cuda|cu|hip)[A-Z]|(Stream|Context|Event) (Sync|Wait)")
_ID = re.compile(r"\s*(?:(?:stream|gpu|device)\s*)?(-?\d{1,18}|0x[0-9a-f]{1,15})\b", re.IGNORECASE)


def read_trace(path: Path, gpu: int | None = None) -> Trace:
    """With no GPU given, it takes the one with the most kernel time."""
    found = _Collector(path)
    for event in trace_events(path):
        found.add(event)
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

    def add(self, event: dict[str, Any]) -> None:
        if event.get("ph", "X") != "X":
            return
        name, category, args = event.get("name"), event.get("cat"), event.get("args")
        name = name if isinstance(name, str) else "(no name)"
        category = category.lower() if isinstance(category, str) else ""
        args = args if isinstance(args, dict) else {}
        if name.startswith(_MARKER):
            self._add_marker(event, name, on_gpu=category.startswith("gpu"))
        elif category == "kernel" or (not category and _looks_like_a_kernel(event, name, args)):
            self._add_kernel(event, name, args)
        elif category in _LAUNCH_CATEGORIES:
            correlation, start = _id(args.get("correlation")), _nanoseconds(event.get("ts"))
            if correlation is not None and start is not None:
                self._launches.extend((correlation, start, _id(event.get("pid")) or 0))

    def _add_kernel(self, event: dict[str, Any], name: str, args: dict[str, Any]) -> None:
        times, stream = _times(event), _first_id(args.get("stream"), event.get("tid"))
        if times is None or stream is None:
            self.skipped += 1
            return
        if name not in self._names:
            self._names[name] = len(self._names)
            self._name_characters += len(name)
            self._limit(len(self._names), MAX_DISTINCT, "distinct kernel names")
            self._limit(self._name_characters, MAX_NAME_CHARACTERS, "characters of distinct names")
        config = self._config_index(args)
        gpu = _first_id(args.get("device"), event.get("pid")) or 0
        correlation = _id(args.get("correlation")) or NEVER
        self.rows.extend((*times, gpu, stream, self._names[name], config, correlation))
        self._limit(len(self.rows) // 7, MAX_KERNELS, "kernels")

    def _config_index(self, args: dict[str, Any]) -> int:
        try:
            grid, block = tuple(args.get("grid", ())[:3]), tuple(args.get("block", ())[:3])
            written = grid, block, args.get("registers per thread"), args.get("shared memory")
            index = self._configs.setdefault(written, len(self._configs))
        except (TypeError, KeyError):  # a list where a number belongs, or the reverse
            return self._config_index({})
        self._limit(index + 1, MAX_DISTINCT, "distinct launch configurations")
        return index

    def _add_marker(self, event: dict[str, Any], name: str, *, on_gpu: bool) -> None:
        """A numbered step is one step, however many streams or processes mark it."""
        if (times := _times(event)) is None:
            return
        start, end = times[0], sum(times)
        numbered = name[-1].isdigit()
        key = (_id(event.get("pid")) or 0) if on_gpu else None, name[-40:] if numbered else start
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
        kernels = Kernels(
            start=start,
            end=start + duration,
            stream=stream,
            name=name,
            config=config,
            launched=self._launch_times(correlation),
            names=list(self._names),
            configs=[_config(*written) for written in self._configs],
        )
        on_host, on_gpu = (
            sorted(span for (where, _), span in self._markers.items() if where == wanted)
            for wanted in (None, gpu)
        )
        return Trace(
            kernels=kernels,
            gpu=gpu,
            gpus=gpus.tolist(),
            host_markers=on_host,
            gpu_markers=on_gpu,
            skipped=self.skipped,
        )

    def _launch_times(self, correlation: Ints) -> Ints:
        """An id that several processes use, as in a merged file, tells nothing."""
        ids, times, processes = np.frombuffer(self._launches, np.int64).reshape(-1, 3).T
        if not len(ids):
            return np.full(len(correlation), NEVER)
        ids, first, which = np.unique(ids, return_index=True, return_inverse=True)
        shared = np.bincount(which, processes != processes[first][which]) > 0
        at = np.searchsorted(ids, correlation).clip(max=len(ids) - 1)
        return np.where((ids[at] == correlation) & ~shared[at], times[first[at]], NEVER)


def _looks_like_a_kernel(event: dict[str, Any], name: str, args: dict[str, Any]) -> bool:
    on_a_stream = "stream" in args or "grid" in args or str(event.get("tid")).startswith("stream")
    return on_a_stream and not _NOT_A_KERNEL.match(name)


def _times(event: dict[str, Any]) -> tuple[int, int] | None:
    """Start and duration. They are microseconds in the file, whatever `displayTimeUnit` says."""
    start, duration = _nanoseconds(event.get("ts")), _nanoseconds(event.get("dur"))
    if start is None or duration is None or not 0 <= duration <= MAX_DURATION_NS:
        return None
    return start, duration


def _nanoseconds(microseconds: object) -> int | None:
    try:
        if type(microseconds) is str:
            microseconds = Decimal(microseconds)
        if isinstance(microseconds, Decimal) and microseconds.adjusted() < 20:
            nanoseconds = round(microseconds * _THOUSAND)
        elif type(microseconds) is int:
            nanoseconds = microseconds * 1000
        else:
            return None
    except (ArithmeticError, ValueError):  # no number, an infinity or NaN
        return None
    return nanoseconds if -MAX_NS < nanoseconds < MAX_NS else None


def _first_id(preferred: object, otherwise: object) -> int | None:
    found = _id(preferred)
    return _id(otherwise) if found is None else found


def _id(value: object) -> int | None:
    if type(value) is int:
        return value if -_MAX_ID < value < _MAX_ID else None
    if isinstance(value, str | Decimal) and (match := _ID.match(str(value))):
        return int(match[1], 16 if "x" in match[1].lower() else 10)
    return None


def _config(grid: tuple[Any, ...], block: tuple[Any, ...], registers: Any, shared: Any) -> Config:
    return Config(_sizes(grid), _sizes(block), _id(registers), _id(shared))


def _sizes(values: tuple[object, ...]) -> tuple[int, ...] | None:
    return tuple(size for each in values if (size := _id(each)) is not None) or None
