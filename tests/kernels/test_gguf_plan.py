"""The GGUF families' packing and rules, and that their lanes compile. Only tests/gpu runs them."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mkbench.kernels.gguf_gemm import fixtures, lanes
from mkbench.kernels.gguf_gemm.layer import Layer
from mkbench.kernels.gguf_gemm.plan import PRODUCER_WARPS, Problem
from mkbench.kernels.gguf_gemm.rule import Knobs, quickest
from mkbench.kernels.gguf_gemm.weights import chunk_bytes, chunks
from mkbench.kernels.gguf_moe import fixtures as routed_fixtures
from mkbench.kernels.gguf_moe import lanes as routed_lanes
from mkbench.kernels.gguf_moe.lanes import fitted

from mkbench import Launch, Unsupported
from mkbench.formats.gguf_blocks import FORMATS
from mkbench.paths import KERNELS
from mkbench.spec.gpu import NOMINAL
from tests.kernels.support import compiled

H100 = NOMINAL["sm_90a"]
GPUS, NAMES = st.sampled_from(list(NOMINAL.values())), st.sampled_from(list(FORMATS))
SLOTS, KS = st.integers(1, 70) | st.integers(1, 30000), st.integers(1, 600).map(lambda n: 32 * n)
PROBLEMS = st.builds(
    Problem, NAMES, st.integers(1, 30000), KS, SLOTS, st.none() | st.integers(1, 600)
)


def auto_or(*values):
    return st.just("auto") | st.sampled_from(values)


SIZES = auto_or(8, 24, 64, 128, 256, 320)
KNOBS = st.builds(Knobs, SIZES, SIZES, auto_or(0, 1, 3, 8, 9), auto_or(True, False))


def chosen(gpu, problem, knobs):
    if problem.experts:
        return fitted(gpu, problem, problem.slots, knobs)
    return quickest(gpu, problem, knobs)


@settings(max_examples=30)
@given(GPUS, PROBLEMS)
def test_every_shape_has_a_plan(gpu, problem):
    plan = chosen(gpu, problem, Knobs())
    assert plan.shared_bytes <= gpu.shared_per_block and plan.blocks % plan.cluster == 0
    assert gpu == H100 or not (plan.wgmma or plan.cluster > 1)


@given(GPUS, PROBLEMS, KNOBS)
def test_a_knob_is_kept_or_refused_and_no_slice_is_empty(gpu, problem, knobs):
    try:
        plan = chosen(gpu, problem, knobs)
    except Unsupported:
        return
    assert all(value in ("auto", getattr(plan, name)) for name, value in vars(knobs).items())
    assert (plan.ksr - 1) * 128 < problem.k


@given(st.lists(st.integers(0, 200), min_size=1, max_size=20).filter(any), st.sampled_from([8, 64]))
def test_no_routing_has_more_row_tiles_than_were_planned(counts, tile_m):
    plan = chosen(H100, Problem("Q8_0", 64, 128, sum(counts), len(counts)), Knobs(tile_m, 64, 1))
    assert sum(-(-count // tile_m) for count in counts) <= plan.row_tiles


@pytest.mark.parametrize(
    ("gpu", "knobs", "cause"),
    [
        (H100, Knobs(tile_n=96), "tile_n is one of 64, 128, 256, 320, not 96"),
        (H100, Knobs(256, 256), "does not fit"),
        (H100, Knobs(ksr=5), "k = 512 has too few"),
        (NOMINAL["sm_120a"], Knobs(wgmma=True), "only sm_90a"),
        (replace(H100, arch="sm_75"), Knobs(), "sm_80 or later"),
    ],
)
def test_what_cannot_run_is_unsupported(gpu, knobs, cause):
    with pytest.raises(Unsupported, match=cause):
        quickest(gpu, Problem("Q8_0", 4096, 512, 512), knobs)


@pytest.mark.parametrize("name", FORMATS)
def test_packing_keeps_every_bit_and_adds_few(name):
    """Row i differs from zeros in bit i of its first block, and no two rows are packed alike."""
    format = FORMATS[name]
    bits = torch.arange(8 * format.block_bytes)
    blocks = torch.zeros(len(bits) + 1, 1, 1, format.block_bytes, dtype=torch.uint8)
    blocks[bits, 0, 0, bits // 8] = (1 << bits % 8).to(torch.uint8)
    assert len({each.numpy().tobytes() for each in chunks(blocks, None)}) == len(blocks)
    assert 0 <= chunk_bytes(name) / 8 - 256 / format.block * format.block_bytes <= 8


@pytest.mark.parametrize(
    ("arch", "name", "m", "epilogue"),
    [
        ("sm_90a", "Q5_K", 2048, "residual"),
        ("sm_90a", "IQ4_XS", 3, "swiglu"),
        ("sm_90a", "MXFP4", 512, "none"),
        ("sm_100a", "Q4_K", 16, "none"),
        ("sm_120a", "Q4_0", 64, "bias"),
        ("sm_100a", "IQ2_S", 512, "bias"),
        ("sm_120a", "Q8_0", 512, "none"),
        ("sm_121a", "Q6_K", 2048, "swiglu"),
        ("sm_121a", "Q5_0", 20, "residual"),
    ],
)
def test_both_families_compile_without_spills(arch, name, m, epilogue):
    shape, gpu = dict(m=m, n=640, k=1024, format=name, epilogue=epilogue), NOMINAL[arch]
    dense, routed = fixtures.random(**shape), routed_fixtures.random(**shape, experts=4, top=2)
    problem = Problem(name, 1280 if epilogue == "swiglu" else 640, 1024, m)
    routed_problem = replace(problem, slots=2 * m, experts=4)
    dense_plan, routed_plan = (
        quickest(gpu, problem, Knobs()),
        fitted(gpu, routed_problem, m, Knobs()),
    )
    for family, plan, steps in (
        ("gguf_gemm", dense_plan, lanes.staged(lanes.dense)["rowscale"](gpu, **dense)),
        ("gguf_moe", routed_plan, lanes.staged(routed_lanes.routed)["rowscale"](gpu, **routed)),
    ):
        cubins = [compiled(family, launch, arch) for launch in steps]
        assert all((cubin.spill_bytes, cubin.stack_bytes) == (0, 0) for cubin in cubins)
        assert all(cubin.compiler.startswith("nvrtc") for cubin in cubins)  # it needs no toolkit
        assert (steps[-1].threads, steps[-1].shared_bytes) == (plan.threads, plan.shared_bytes)
        if plan.registers.producer:  # setmaxnreg.inc would wait for ever for any that are not there
            wanted = plan.consumer_warps * plan.registers.consumer
            wanted += PRODUCER_WARPS * plan.registers.producer
            assert 32 * wanted <= cubins[-1].registers * plan.threads


def test_two_configurations_fit_in_one_translation_unit(tmp_path):
    configs = []
    for name, knobs in (("Q8_0", Knobs(8, 64, 1)), ("IQ2_S", Knobs(32, 64, 2))):
        layer = Layer(**fixtures.random(8, 64, 256, name))
        configs.append(lanes.config(layer, quickest(H100, Problem(name, 64, 256, 8), knobs)))
    files = ("gguf_gemm/stage.cu", "gguf_gemm/dense.cu", "gguf_moe/route.cu", "gguf_moe/routed.cu")
    lines = [f'#include "{KERNELS / each}"' for each in files]
    lines.append(f"__device__ auto* other = &gguf::routed<{configs[1]}, 2>;")
    (tmp_path / "both.cu").write_text("\n".join(lines))
    launch = Launch(str(tmp_path / "both.cu"), f"gguf::dense<{configs[0]}>", 1, 256)
    code = compiled("gguf_gemm", launch, H100.arch).path.read_bytes()
    assert b".text._ZN4gguf5dense" in code and b".text._ZN4gguf6routed" in code
