"""Work and memory grow in step with a trace. benchmark.py measures the time."""

import tracemalloc

import pytest

from mkbench.trace.analysis import Question, analyse
from tests.support import counting_calls
from tests.trace.benchmark import STEP_KERNELS, write_trace

EVERY_KERNEL = Question(kernels=("",))


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    paths = {count: tmp_path_factory.mktemp("scale") / "trace.json" for count in (3000, 30_000)}
    for count, path in paths.items():
        write_trace(path, count)
    analyse(paths[3000], EVERY_KERNEL)  # so that no test counts the cost of imports
    return paths


def test_ten_times_the_kernels_take_at_most_twelve_times_the_calls(traces):
    counts = []
    for count, path in traces.items():
        with counting_calls() as calls:
            found = analyse(path, EVERY_KERNEL)
        assert (found.kernels, found.steps) == (count, count // STEP_KERNELS)
        counts.append(calls())
    assert counts[1] <= 12 * counts[0]


def test_a_kernel_takes_under_a_kilobyte_of_memory(traces):
    tracemalloc.start()
    try:
        analyse(traces[30_000], EVERY_KERNEL)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1000 * 30_000
