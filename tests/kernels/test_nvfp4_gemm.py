"""The GEMM's definition and rules, and that its lane compiles. Only tests/gpu runs it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mkbench.kernels.nvfp4_gemm import family, fixtures, lanes, peers
from mkbench.kernels.nvfp4_gemm.fp4_mma import fp4_mma
from mkbench.kernels.nvfp4_gemm.rule import Knobs, published, quickest

from mkbench import Unsupported
from mkbench.formats.chunks import Problem
from mkbench.formats.products import Operand
from mkbench.spec.family import call_with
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
    assert quickest(gpu, problem, published(problem.m, Knobs()))
    plan = quickest(gpu, problem, Knobs())
    assert plan.shared_bytes <= gpu.shared_per_block and plan.tiling.threads <= 1024
    assert gpu == H100 or not plan.tiling.wgmma


@given(GPUS, PROBLEMS, KNOBS)
def test_a_knob_is_kept_or_refused_and_no_slice_is_empty(gpu, problem, knobs):
    try:
        tiling = quickest(gpu, problem, knobs).tiling
    except Unsupported:
        return
    assert all(value in ("auto", getattr(tiling, name)) for name, value in vars(knobs).items())
    assert (tiling.ksr - 1) * tiling.tile_k < problem.k


@pytest.mark.parametrize(
    ("m", "knobs"),
    [
        (32, Knobs(True, tile_k=256)),
        (33, Knobs(True, tile_k=128)),
        (64, Knobs(True, tile_k=128)),
        (65, Knobs(False, 64, tile_k=128)),
        (256, Knobs(False, 64, tile_k=128)),
        (257, Knobs(False, 128, tile_k=128)),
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
        (replace(H100, cluster_counts=(8, 0)), Knobs(ksr=3), "its slices in a cluster"),
        (replace(H100, arch="sm_75"), Knobs(), "sm_80 or later"),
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
    want = family.product(**inputs)
    assert want["y"].isfinite().all()
    assert family.bit_for_bit(dict(y=(sums * inputs["alpha"]).half()), want, inputs) is None
    assert family.bit_for_bit(dict(y=sums.half() * inputs["alpha"]), want, inputs) is not None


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


def test_a_peer_refuses_activations_that_are_not_the_operand():
    inputs = fixtures.random(2, 16, 128)
    assert peers.cublas(H100, **inputs)
    with pytest.raises(Unsupported, match="name `activations`"):
        peers.cublas(H100, **inputs | dict(a_bf16=-inputs["a_bf16"]))


def test_a_sweep_may_set_a_flag_or_leave_it_and_bring_float_operands(cli, tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 128))
    np.save(tmp_path / "values.npy", values)
    data = {name: dict(file="values.npy", crop=True) for name in ("activations", "weights")}
    lanes = [{"dispatch": dict(swap_ab=["auto", "on", "off"], tile_m=8)}, {"cublas": {}}]
    sweep = write_sweep(tmp_path, "nvfp4_gemm", shapes=["3:20:96"], lanes=lanes, inputs=data)
    chosen = ("--lane=dispatch", "--lane=cublas")
    cells = cli("exact", sweep, *chosen, "--device", "cpu", "--json").json["cells"]
    assert {(c["lane"], c["knobs"].get("swap_ab")): c["status"] for c in cells} == {
        ("dispatch", "auto"): "not_run",
        ("dispatch", True): "not_run",
        ("dispatch", False): "unsupported",
        ("cublas", None): "not_run",
        ("torch", None): "ok",
    }


def test_float_operands_keep_their_product():
    torch.manual_seed(0)
    a, b = torch.randn(8, 256), torch.randn(16, 256) / 50
    inputs = fixtures.from_activations(a) | fixtures.from_weights(b)
    del inputs["a_bf16"]
    y = family.product(**inputs, dtype="bf16")["y"]
    assert (y - a @ b.T).norm() < 0.2 * y.norm()


@pytest.mark.parametrize(
    ("arch", "emulated"), [("sm_90a", True), ("sm_120a", False), ("sm_121a", False)]
)
@pytest.mark.parametrize(("m", "swapped", "tile_k"), [(9, True, 256), (300, False, 128)])
def test_the_fp4_lane_compiles_with_the_instruction_where_there_is_one(
    arch, emulated, m, swapped, tile_k
):
    (launch,) = call_with(fp4_mma, fixtures.random(m, 257, 2080), NOMINAL[arch])
    assert (launch.knobs["swap_ab"], launch.knobs["tile_k"]) == (swapped, tile_k)
    assert launch.kernel.split(", ")[6] == str(emulated).lower()  # kEmulated of its Config
    cubin = compiled("nvfp4_gemm", launch, arch)
    assert (cubin.spill_bytes, cubin.stack_bytes) == (0, 0)
