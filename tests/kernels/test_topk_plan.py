"""What the CUDA lanes plan, and that it compiles. Only tests/gpu runs them."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.topk import lanes
from mkbench.kernels.topk.inputs import DTYPES, MAX_ROWS, MAX_WIDTH
from mkbench.kernels.topk.plan import CLUSTERS, MASK_BITS, RUN, Problem, sampled_plan

from mkbench import Unsupported
from mkbench.paths import KERNELS
from mkbench.spec.gpu import NOMINAL
from tests.kernels.support import compiled

H100 = NOMINAL["sm_90a"]
GPUS = st.sampled_from(list(NOMINAL.values()))
ASKED = st.sampled_from(["auto", *CLUSTERS])
KS = st.sampled_from([512, 1024, 2048])


def of_any_magnitude(most):
    return st.integers(0, most.bit_length() - 1).flatmap(lambda b: st.integers(2**b // 2 + 1, 2**b))


ROWS, WIDTHS = of_any_magnitude(MAX_ROWS), of_any_magnitude(MAX_WIDTH)
PROBLEMS = st.builds(Problem, ROWS, WIDTHS, KS, st.sampled_from([2, 4]))


def empty(*shape, dtype=torch.int32):
    return torch.empty(shape, dtype=dtype, device="meta")


def launch(lane, gpu, rows, width, k=1024, dtype="fp32", **changes):
    """Plans on tensors that hold no data."""
    inputs = dict(logits=empty(rows, width, dtype=DTYPES[dtype]), seq_lens=empty(rows))
    inputs |= dict(hint=empty(rows, k)) if lane is lanes.gvr else {}
    (only,) = lane(gpu, k=k, next_n=1, compress_ratio=1, **inputs | changes)
    return only


@given(
    st.sampled_from([lanes.sampled, lanes.gvr]),
    GPUS,
    st.tuples(ROWS, WIDTHS, KS, st.sampled_from(list(DTYPES))),
    ASKED,
)
def test_every_shape_has_a_plan_that_fits_with_the_cluster_asked_for(lane, gpu, shape, cluster):
    planned = launch(lane, gpu, *shape, cluster=cluster)
    size = planned.knobs["cluster"]
    assert cluster in ("auto", size) and planned.cluster == size
    assert planned.blocks == shape[0] * size
    assert planned.shared_bytes <= gpu.shared_per_block
    assert cluster != "auto" or size == 1 or planned.blocks <= gpu.sms


@given(GPUS, PROBLEMS, ASKED)
def test_a_row_fits_the_registers_or_has_lists_that_hold_k(gpu, problem, cluster):
    plan = sampled_plan(gpu, problem, cluster)
    assert max(plan.short_vectors, plan.tile_vectors) * problem.per_vector <= MASK_BITS
    if plan.tile_vectors:
        assert plan.list_capacity % RUN == 0
        assert problem.k <= plan.cluster * plan.list_capacity <= MASK_BITS * plan.threads
    else:
        assert problem.width <= plan.short_vectors * problem.per_vector * plan.threads


@given(GPUS, PROBLEMS, ASKED)
def test_a_prefetch_stays_within_its_row_wherever_that_starts(gpu, problem, cluster):
    plan = sampled_plan(gpu, problem, cluster)
    both = plan.prefetched_vectors(gpu)
    assert min(both) >= 0
    columns = plan.cluster * sum(both) * problem.per_vector
    assert columns == 0 or 0 < columns <= problem.width - (problem.per_vector - 1)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (dict(cluster=3), "cluster is 1, 2, 4 or 8"),
        (dict(refine_levels=3), "refine_levels is 0 to 2"),
        (dict(logits=empty(4096, 4, dtype=torch.float32).T), "each row contiguous"),
        (dict(logits=empty(4, 4096, dtype=torch.float64)), "fp32, bf16 or fp16"),
        (dict(seq_lens=empty(4, dtype=torch.int64)), "seq_lens must be contiguous int32"),
        (dict(hint=empty(4, 512)), r"int32 \[rows, k\]"),
    ],
)
def test_what_cannot_be_launched_says_why(changes, reason):
    with pytest.raises(Unsupported, match=reason):
        launch(lanes.gvr, H100, 4, 4096, **changes)


@pytest.mark.parametrize(
    ("arch", "shape", "redundant"),
    [
        ("sm_90a", (1024, 262144, 1024, "fp32"), True),
        ("sm_100a", (1, 262144, 2048, "bf16"), False),
        ("sm_120a", (8, 65536, 512, "fp16"), True),
        ("sm_121a", (256, 4096, 1024, "fp32"), False),
    ],
)
def test_both_lanes_compile_without_a_spill(arch, shape, redundant):
    forms = dict(p2_warp_redundant=redundant, p4_warp_redundant=redundant)
    for lane, knobs in ((lanes.sampled, {}), (lanes.gvr, forms)):
        cubin = compiled("topk", launch(lane, NOMINAL[arch], *shape, **knobs), arch)
        assert (cubin.spill_bytes, cubin.stack_bytes) == (0, 0)
        assert cubin.compiler.startswith("nvrtc")


def test_two_configurations_fit_in_one_translation_unit(tmp_path):
    short, long = (launch(lanes.sampled, H100, 1, width) for width in (4096, 262144))
    source = tmp_path / "both.cu"
    source.write_text(
        f'#include "{KERNELS}/topk/sampled.cu"\n__device__ auto other = {long.kernel};\n'
    )
    assert short.kernel != long.kernel and not short.defines
    assert compiled("topk", replace(short, source=source), H100.arch).registers > 0
