from tests.trace.benchmark import STEP_KERNELS, cost


def test_a_million_kernels_in_30_s_and_1_gb_and_at_12_times_the_cost_of_a_tenth():
    before, whole, after = cost(100_000), cost(1_000_000), cost(100_000)
    assert (whole.found["kernels"], whole.found["steps"]) == (1_000_000, 1_000_000 // STEP_KERNELS)
    assert whole.file_mb > 300
    assert whole.cpu_seconds <= 30 and whole.peak_mb <= 1000
    assert whole.cpu_seconds <= 12 * max(before.cpu_seconds, after.cpu_seconds)
