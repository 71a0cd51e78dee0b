"""`check` and `bench` on CUDA tensors. tests/api has what needs no GPU."""

import subprocess
import sys

import pytest
import torch

import mkbench
from tests.support import environment, write_family

FAULTS = """
import cupy, mkbench, torch
source = 'extern "C" __global__ void stray(float* y) { y[1ll << 40] = 1; }'
def stray(x):
    cupy.RawKernel(source, "stray")((1,), (1,), ((y := 2 * x).data_ptr(),))
    return y
x = torch.randn(64, device="cuda")
for _ in range(2):
    try:
        mkbench.check(stray, lambda x: 2 * x, (x,))
    except (mkbench.Wrong, mkbench.CannotJudge) as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def x():
    return torch.randn(512, 4096, device="cuda")


def test_another_order_passes_and_leaves_the_stream_and_the_generator(x):
    before = torch.cuda.current_stream(), torch.cuda.get_rng_state()
    result = mkbench.check(lambda x: x.flip(1).cumsum(1)[:, -1], lambda x: x.sum(1), (x,))
    assert result.passed and result.record.run.device == "cuda"
    assert torch.cuda.current_stream() == before[0] and torch.cuda.get_rng_state().equal(before[1])


@pytest.mark.alone
def test_a_function_that_waits_for_the_gpu_is_checked_and_timed(x):
    def scaled(x):
        return x * (1 / x.abs().max().item())

    def reference(x):
        return x / x.abs().max()

    assert mkbench.check(scaled, reference, (x,)).passed
    result = mkbench.bench({"waits": scaled, "torch": reference}, (x,), reference=reference)
    assert result.median_us("waits") > 0 and result.median_us("torch", regime="eager") > 0


@pytest.mark.alone
def test_a_function_of_more_kernels_than_the_driver_queues_is_timed():
    def negated_often(x):
        for _ in range(1301):
            x = -x
        return x

    x = torch.randn(1024, device="cuda")
    result = mkbench.bench({"many": negated_often}, (x,), reference=torch.neg)
    assert result.median_us("many", regime="chain") > 0
    assert "remembered answers" not in result.record.cells[0].unchecked


def test_an_update_in_place_passes(x):
    mkbench.check(lambda x: x.mul_(0.5).add_(1), lambda x: x.div_(2).add_(1), (x,), mutates=[0])


@pytest.mark.parametrize("kind", ["zeros", "tail", "cached", "side stream"])
def test_a_wrong_function_raises(x, kind):
    kept, side = [], torch.cuda.Stream()

    def cached(x):
        kept.append(kept[0] if kept else x.sum(1))
        return kept[0].clone()

    def aside(x):
        with torch.cuda.stream(side):
            return x.sum(1)

    functions = {"zeros": lambda x: x.sum(1) * 0, "tail": lambda x: x[:, :-1].sum(1)}
    functions |= {"cached": cached, "side stream": aside}
    with pytest.raises(mkbench.Wrong):
        mkbench.check(functions[kind], lambda x: x.sum(1), (x,))


def test_a_fault_is_wrong_and_asks_for_a_restart():
    done = subprocess.run(
        [sys.executable, "-c", FAULTS], env=environment(), capture_output=True, text=True
    )
    assert done.stdout.count("\n") == 2, done.stderr
    first, second = done.stdout.splitlines()
    assert first.startswith("Wrong stray: it faults") and "restart it" in first
    assert second.startswith("CannotJudge an earlier kernel has left an error")


@pytest.mark.alone
def test_bench_agrees_with_a_sweep_on_a_short_kernel(cli, tmp_path):
    family = """
        FAMILY = Family(
            shapes=[dict(rows=256)],
            inputs=lambda rows: dict(x=torch.randn(rows, 4096)),
            reference=lambda x: dict(y=x.relu()),
            check=lambda got, want, inputs: same_bits(got["y"], want["y"]),
            lanes=dict(relu=lambda gpu, x: [Call(torch.relu, (x,), returns=Out.like("y", x))]),
            activations=["x"],
        )
    """
    swept = cli("sweep", write_family(tmp_path, family), "--regime", "chain", "--json").json
    x = torch.randn(256, 4096, device="cuda")
    benched_us = mkbench.bench({"relu": torch.relu}, (x,), reference=torch.relu).median_us("relu")
    print(f"bench {benched_us:.3f} us, sweep {swept['cells'][0]['median_us']:.3f} us")
    assert benched_us == pytest.approx(swept["cells"][0]["median_us"], rel=0.02)
