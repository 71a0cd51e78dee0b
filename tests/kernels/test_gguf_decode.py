"""The plans of the GGUF decode lane, and that it compiles. Only tests/gpu runs it."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mkbench.kernels.gguf_gemm import decode
from mkbench.kernels.gguf_gemm.layer import Layer
from mkbench.kernels.gguf_gemm.plan import Problem

from mkbench import Unsupported
from mkbench.formats.gguf_blocks import FORMATS
from mkbench.spec.gpu import NOMINAL, nominal
from tests.kernels.support import compiled

H100 = NOMINAL["sm_90a"]
GPUS = [*NOMINAL.values(), nominal("sm_80"), nominal("sm_89")]
PROBLEMS = st.builds(
    Problem,
    st.sampled_from(list(FORMATS)),
    st.integers(1, 300) | st.integers(1, 60000),
    st.integers(1, 512).map(lambda n: 32 * n),
    st.integers(1, 16),
)


def inputs_of(m, n, k, format, epilogue="none"):
    """They have only their sizes, and the weights are packed already."""
    own = FORMATS[format]
    empty = torch.empty(1, dtype=torch.uint8, device="meta")
    w = empty.new_empty(n, k // own.block, own.block_bytes)
    fused = dict(
        none={},
        swiglu=dict(up=w),
        bias=dict(bias=torch.empty(n)),
        residual=dict(residual=torch.empty(m, n)),
    )
    return dict(x=torch.empty(m, k), w=w, packed=empty, **fused[epilogue])


@settings(max_examples=300)
@given(st.sampled_from(GPUS), PROBLEMS)
def test_a_plan_covers_its_problem_in_one_wave(gpu, problem):
    try:
        plan = decode.plan_for(gpu, problem)
    except Unsupported as refusal:
        assert "n is too large" in str(refusal) and problem.weight_rows > 4096
        return
    assert 1 <= plan.tiles * plan.slices <= gpu.sms
    assert plan.tiles * plan.turns * plan.batch_strips * 16 >= problem.weight_rows
    assert plan.slices <= problem.k_tiles <= plan.slices * decode.CONSUMERS
    assert min(3, plan.turns) <= plan.stages <= min(plan.turns, 14)
    assert gpu.shared_per_sm // 3 < plan.shared_bytes <= gpu.shared_per_block


@pytest.mark.parametrize(("m", "k"), [(17, 4096), (1, 16416)])
def test_it_refuses_more_than_its_limits(m, k):
    with pytest.raises(Unsupported, match="m is at most 16, and k at most 16384"):
        decode.decode(H100, **inputs_of(m, 64, k, "Q8_0"))


@pytest.mark.parametrize(
    ("gpu", "shape", "taken"),
    [
        (H100, (1, 14336, 4096), True),
        (H100, (16, 14336, 4096), True),
        (H100, (8, 4096, 14336), True),
        (H100, (16, 4096, 14336), False),
        (H100, (17, 14336, 4096), False),
        (H100, (1, 4096, 32768), False),
        (nominal("sm_80"), (1, 14336, 4096), False),
    ],
)
def test_an_operator_takes_it_for_a_few_rows_in_a_chain(gpu, shape, taken):
    assert decode.beats_staging(gpu, Layer(**inputs_of(*shape, "Q4_K"))) == taken


def test_a_gpu_with_an_odd_number_of_sms_gets_no_pairs():
    (launch,) = decode.decode(replace(H100, sms=113), **inputs_of(1, 4096, 4096, "Q4_0"))
    assert (launch.grid, launch.cluster) == (113, 1)


@pytest.mark.parametrize("format", FORMATS)
def test_it_compiles_without_spills(format):
    turn = list(FORMATS).index(format)
    epilogue = ("none", "swiglu", "bias", "residual")[turn % 4]
    for gpu, shape in (
        (H100, (16, 14336, 2304)),
        (H100, (1 + turn % 2, 20001, 5376)),
        (GPUS[turn % len(GPUS)], (turn + 1, 1001, 4096)),
    ):
        (launch,) = decode.decode(gpu, **inputs_of(*shape, format, epilogue))
        assert compiled("gguf_gemm", launch, gpu.arch).spill_bytes == 0
