"""The column arithmetic against a version that counts microseconds one by one."""

import random
import statistics
from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.trace.made import kernel, look, marker

STEP_US = 40


def random_trace(rng):
    """Kernels overlap within a stream, tie, take no time, and outlast whole steps."""
    steps = rng.randint(1, 5)
    made = {
        (rng.randrange(steps * STEP_US), rng.choice([0, 1, 2, 5, 9, 20, 150]), rng.randrange(4)): (
            rng.choice("abc")
        )
        for _ in range(rng.randint(1, 40))
    }
    kernels = [
        dict(name=name, ts=ts, dur=dur, stream=stream, ticks=set(range(ts, ts + dur)))
        for (ts, dur, stream), name in sorted(made.items())
    ]
    events = [kernel(k["name"], k["ts"], k["dur"], k["stream"]) for k in kernels]
    events += [marker(n, n * STEP_US, STEP_US) for n in range(steps)]
    rng.shuffle(events)
    return steps, kernels, events


def ticks(kernels):
    return set().union(*(each["ticks"] for each in kernels))


@pytest.fixture(params=range(150))
def both(request, tmp_path):
    steps, kernels, events = random_trace(random.Random(request.param))
    return steps, kernels, look(tmp_path, events, kernels=("",), keep_warm_up=True)


def test_busy_time_and_exposure(both):
    steps, kernels, found = both
    hidden = ticks(k for k in kernels if k["stream"] == found.main_stream)

    def in_median_step(chosen, less):
        each_step = ([k for k in chosen if k["ts"] // STEP_US == n] for n in range(steps))
        return statistics.median(len(ticks(step) - less) for step in each_step)

    assert [each.stream for each in found.streams] == sorted({k["stream"] for k in kernels})
    for stream in found.streams:
        own = [k for k in kernels if k["stream"] == stream.stream]
        assert (stream.kernels, stream.kernel_time_us) == (len(own), sum(k["dur"] for k in own))
        assert (stream.busy_us, stream.exposed_us) == (len(ticks(own)), in_median_step(own, hidden))
    off_main = defaultdict(list)
    for each in kernels:
        if each["stream"] != found.main_stream:
            off_main[each["name"]].append(each)
    assert {each.kernel: (each.busy_us, each.exposed_us) for each in found.exposure} == {
        name: (in_median_step(own, set()), in_median_step(own, hidden))
        for name, own in off_main.items()
    }
    assert found.matched.busy_us == in_median_step(kernels, set())


def test_durations_gaps_overlap_and_neighbours(both):
    _, kernels, found = both
    seen, positions = Counter(), defaultdict(list)
    for index, each in enumerate(kernels):
        kind = each["name"], each["stream"]
        seen[kind, each["ts"] // STEP_US] += 1
        before = [k for k in kernels[:index] if k["stream"] == each["stream"]]
        others = [k for k in kernels if k["stream"] != each["stream"]]
        overlap = len(each["ticks"] & ticks(others))
        started = [k for k in others if overlap and k["ts"] < each["ts"] + each["dur"]]
        positions[kind, seen[kind, each["ts"] // STEP_US]].append(
            each
            | dict(
                gap=each["ts"] - max(k["ts"] + k["dur"] for k in before) if before else None,
                overlap=overlap,
                after=before[-1]["name"] if before else None,
                beside=max(started, key=lambda k: k["ts"] + k["dur"])["name"] if started else None,
            )
        )

    def expected(launches):
        gaps = [k["gap"] for k in launches if k["gap"] is not None]
        return (
            *(statistics.mode(k[key] for k in launches) for key in ("name", "after", "beside")),
            len(launches),
            *np.percentile([k["dur"] for k in launches], [10, 50, 90]).round(4),
            statistics.median(gaps) if gaps else None,
            statistics.median(k["overlap"] for k in launches),
        )

    fields = [
        "kernel",
        "predecessor",
        "beside",
        "steps",
        "p10_us",
        "median_us",
        "p90_us",
        "gap_us",
        "overlap_us",
    ]
    got = Counter(tuple(getattr(each, name) for name in fields) for each in found.positions)
    assert got == Counter(map(expected, positions.values()))
