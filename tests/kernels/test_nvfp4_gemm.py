"""The GEMM's definition and rules, and that its lane compiles. Only tests/gpu runs it."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.nvfp4_gemm import fixtures, lanes, reference
from kernels.nvfp4_gemm.plan import Problem
from kernels.nvfp4_gemm.rule import Knobs, published, quickest
from mkbench import Unsupported
from mkbench.formats.products import Operand
from mkbench.spec.gpu import NOMINAL
from tests.kernels.support import compiled
from tests.support import write_sweep

H100 = NOMINAL["sm_90a"]
GPUS = st.sampled_from(list(NOMINAL.values()))
KS = st.integers(1, 600).map(lambda pieces: 32 * pieces)
PROBLEMS = st.builds(Problem, st.integers(1, 70) | st.integers(1, 5000), st.integers(1, 30000), KS)


def auto_or(*values):
    return st.just("auto") | st.sampled_from(values)


SIZES, FLAG = auto_or(8, 16, 48, 64, 128, 256), auto_or(True, False)
KNOBS = st.builds(Knobs, FLAG, SIZES, SIZES, auto_or(128, 256), auto_or(1, 2, 5, 8), FLAG)


@settings(max_examples=25)
@given(GPUS, PROBLEMS)
def test_every_shape_has_a_plan(gpu, problem):
    assert quickest(H100, problem, published(problem.m, Knobs()))
    plan = quickest(gpu, problem, Knobs())
    assert plan.shared_bytes <= gpu.shared_per_block and plan.cut.threads <= 1024
    assert gpu == H100 or not plan.cut.wgmma


@given(GPUS, PROBLEMS, KNOBS)
def test_a_knob_is_kept_or_refused_and_no_slice_is_empty(gpu, problem, knobs):
    try:
        cut = quickest(gpu, problem, knobs).cut
    except Unsupported:
        return
    assert all(value in ("auto", getattr(cut, name)) for name, value in vars(knobs).items())
    assert (cut.ksr - 1) * cut.tile_k < problem.k


@pytest.mark.parametrize(
    ("m", "knobs"),
    [
        (32, Knobs(True, tile_k=256)),
        (33, Knobs(True, tile_k=128)),
        (64, Knobs(True, tile_k=128)),
        (65, Knobs(False, 64, 128, 128)),
        (256, Knobs(False, 64, 128, 128)),
        (257, Knobs(False, 128, 128, 128)),
    ],
)
def test_the_published_thresholds(m, knobs):
    assert published(m, Knobs()) == knobs
    assert published(m, Knobs(tile_k=256, ksr=2)) == replace(knobs, tile_k=256, ksr=2)


@pytest.mark.parametrize(
    ("gpu", "knobs", "reason"),
    [
        (H100, Knobs(tile_m=24), "a tile is one of 64, 128, 192, 256 by one of 8, 16"),
        (H100, Knobs(swap_ab=False, tile_m=32), "a tile is one of"),
        (H100, Knobs(tile_k=64), "tile_k is one of 128, 256"),
        (H100, Knobs(ksr=9), "ksr is from 1 to 8"),
        (H100, Knobs(tile_k=256, ksr=3), "k = 512 has fewer than ksr"),
        (NOMINAL["sm_120a"], Knobs(wgmma=True), "only sm_90a has wgmma"),
        (NOMINAL["sm_120a"], Knobs(tile_m=128, tile_n=256, tile_k=256), "does not fit"),
        (replace(H100, arch="sm_89"), Knobs(), "sm_90 or later"),
    ],
)
def test_what_cannot_be_launched_says_why(gpu, knobs, reason):
    with pytest.raises(Unsupported, match=reason):
        quickest(gpu, Problem(16, 4096, 512), knobs)


@pytest.mark.parametrize("k", [32, 4096])
def test_sums_that_are_narrowed_before_alpha_are_caught(k):
    torch.manual_seed(0)
    inputs = fixtures.large_sums(3, 5, k, "fp16")
    sums = (
        inputs.pop("a_bf16").float()
        @ Operand(inputs["b"], inputs["b_scales"]).values(torch.float32).T
    )
    want = reference.product(**inputs)
    assert want["y"].isfinite().all()
    assert reference.bit_for_bit(dict(y=(sums * inputs["alpha"]).half()), want, inputs) is None
    assert reference.bit_for_bit(dict(y=sums.half() * inputs["alpha"]), want, inputs) is not None


@pytest.mark.parametrize(
    ("arch", "m", "knobs"),
    [
        ("sm_90a", 64, dict(swap_ab=True, tile_n=256, ksr=2)),
        ("sm_100a", 130, dict(swap_ab=False)),
        ("sm_120a", 1, {}),
        ("sm_121a", 32, dict(rule="published")),
    ],
)
def test_it_compiles_without_a_spill(arch, m, knobs):
    inputs = fixtures.random(m, 257, 1056)
    del inputs["a_bf16"]
    (launch,) = lanes.dispatch(NOMINAL[arch], **inputs, **knobs)
    cubin = compiled("nvfp4_gemm", launch, arch)
    assert (cubin.spill_bytes, cubin.stack_bytes) == (0, 0)


def test_a_sweep_may_set_a_flag_or_leave_it_to_the_rule(cli, tmp_path):
    lanes = [{"dispatch": dict(swap_ab=["auto", "on", "off"], tile_m=[8])}, {"torch": {}}]
    sweep = write_sweep(tmp_path, "nvfp4_gemm", shapes=["3:20:96:fp16"], lanes=lanes)
    cells = cli("exact", sweep, "--lane", "all", "--device", "cpu", "--json").json["cells"]
    found = {(c["lane"], c["knobs"].get("swap_ab")): c["status"] for c in cells}
    assert [found["dispatch", each] for each in ("auto", True, False)] == [
        "not_run",
        "not_run",
        "unsupported",
    ]
    assert found["torch", None] == "ok"
