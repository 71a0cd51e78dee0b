"""The GEMV's definition and plans, and that its lanes compile. Only tests/gpu runs them."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.nvfp4_gemv import family, fixtures, lanes
from mkbench.kernels.nvfp4_gemv.plan import THREADS, plan_for

from mkbench import Unsupported
from mkbench.formats.products import Operand
from mkbench.spec.gpu import NOMINAL
from tests.kernels.support import compiled

H100 = NOMINAL["sm_90a"]


def launch(lane, gpu, m, k, batch, **knobs):
    a = torch.empty(batch, m, k // 2, dtype=torch.uint8, device="meta")
    (only,) = lane(gpu, a, a, a, a, **knobs)
    return only


@given(
    st.sampled_from(list(NOMINAL.values())),
    st.integers(1, 20000),
    st.integers(1, 1000),
    st.integers(1, 300),
)
def test_a_plan_fits_and_covers_every_row_and_chunk(gpu, m, atoms, batch):
    plan = plan_for(gpu, m, 2 * atoms, batch)
    assert plan.stages >= 2 and plan.shared_bytes <= gpu.shared_per_block
    assert plan.k_steps * plan.group_size >= 2 * atoms
    first_left_out = plan.blocks * plan.row_steps * THREADS // plan.group_size
    assert first_left_out // 16 * 128 + first_left_out % 16 * 2 >= m
    assert 0 <= plan.trigger_tile < plan.tiles
    if gpu == H100:
        two_fit = 2 * (plan.shared_bytes + gpu.shared_reserved) <= gpu.shared_per_sm
        assert two_fit == (plan.stages == 3)


@pytest.mark.parametrize(("batch", "rows"), [(1, 4), (3, 4), (4, 2), (8, 2)])
def test_luts_rule(batch, rows):
    assert launch(lanes.lut, H100, 128, 64, batch).knobs["rows_per_warp"] == rows


@pytest.mark.parametrize(
    ("gpu", "knobs", "reason"),
    [
        (H100, dict(rows_per_warp=3), "1, 2 or 4, not 3"),
        (H100, dict(vec_bytes=8), "16 or 32, not 8"),
        (replace(H100, arch="sm_75"), {}, "sm_80 or later"),
    ],
)
def test_what_cannot_be_launched_says_why(gpu, knobs, reason):
    with pytest.raises(Unsupported, match=reason):
        launch(lanes.lut, gpu, 128, 64, 1, **knobs)


@pytest.mark.parametrize(
    "shape", [(0, 64, 1), (1, 96, 1), (1, 64, 65536), (1, 1 << 18, 1), (1 << 25, 64, 1)]
)
def test_a_shape_beyond_the_limits_is_refused(shape):
    with pytest.raises(ValueError):
        fixtures.validate(*shape)


def test_float_operands_keep_their_product_or_are_refused():
    torch.manual_seed(0)
    a, b = torch.randn(100, 256), torch.randn(256)
    c = family.product(**fixtures.from_matrix(a), **fixtures.from_vector(b))["c"]
    assert c.shape == (1, 100) and (c - a @ b).norm() < 0.2 * c.norm()
    for values, reason in ((a * 1e4, "up to 2688"), (a.int(), "floats"), (a * torch.nan, "NaN")):
        with pytest.raises(ValueError, match=reason):
            fixtures.from_matrix(values)


@pytest.mark.parametrize(
    ("fixture", "fault"),
    [
        (fixtures.large_partial_sums, lambda terms, scales: terms.half().float()),
        (fixtures.exact_sums, lambda terms, scales: terms * (scales.abs() >= 2**-6)),
        (fixtures.single_products, lambda terms, scales: terms * scales.sign()),
    ],
    ids=["f16 sums", "subnormal scales flushed", "unsigned scales"],
)
def test_a_fixture_passes_fp32_sums_and_catches_a_shortcut(fixture, fault):
    torch.manual_seed(0)
    inputs = fixture(100, 1024, 2)
    a, b = (Operand(inputs[name], inputs[f"{name}_scales"]) for name in "ab")
    groups = (a.values(torch.float32) * b.values(torch.float32)).unflatten(2, (-1, 16)).sum(3)
    want = family.product(**inputs)

    def verdict(terms):
        return family.bit_for_bit(dict(c=(terms.sum(2) + 0.0).half()), want, inputs)

    assert verdict(groups) is None
    assert verdict(fault(groups, a.plain_scales.float())) is not None


@pytest.mark.parametrize(
    ("arch", "lane", "shape"),
    [
        ("sm_90a", lanes.fast, (4096, 7168, 8)),
        ("sm_100a", lanes.fast, (100, 192, 3)),
        ("sm_120a", lanes.lut, (128, 64, 4)),
        ("sm_121a", lanes.fast, (161, 40000, 1)),
    ],
)
def test_it_compiles_without_a_spill(arch, lane, shape):
    cubin = compiled("nvfp4_gemv", launch(lane, NOMINAL[arch], *shape), arch)
    assert (cubin.spill_bytes, cubin.stack_bytes) == (0, 0)
    assert cubin.compiler.startswith("nvrtc")
