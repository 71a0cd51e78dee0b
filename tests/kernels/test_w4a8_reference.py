"""The reference, the fixtures and the bound, since every verdict on the kernels rests on them."""

from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.w4a8 import fixtures
from mkbench.kernels.w4a8.reference import bit_for_bit, product, quantise_activations, within_bound

from mkbench.formats.nvfp4 import dequantise


def by_definition(block):
    values = [Fraction(value) for value in block]
    scale = Fraction(2) ** -126
    while max(map(abs, values)) / scale > 448:
        scale *= 2

    def nearest(value):
        step = Fraction(1, 512)
        while abs(value) >= 16 * step:
            step *= 2
        return round(value / step) * step  # to even

    return [float(nearest(value / scale) * scale) for value in values]


@given(st.integers(0, 1000), st.integers(-135, 110), st.sampled_from([0, 446, 448, 450]))
def test_the_quantiser_follows_its_definition(seed, power, peak):
    torch.manual_seed(seed)
    x = torch.randn(1, 128).double() * 2.0 ** torch.randint(-14, 6, (1, 128))
    x[0, 0] = peak
    x = (x * 2.0**power).bfloat16()
    assert quantise_activations(x)[0].tolist() == by_definition(x[0].tolist())


def test_a_block_of_zeros_gives_zeros():
    assert not quantise_activations(torch.zeros(2, 256)).any()


def operands(inputs):
    weights = dequantise(inputs["codes"], inputs["scales"], torch.float32)
    return quantise_activations(inputs["x"]), weights


@pytest.mark.parametrize("k", [128, 4096, 8192, 32768])
def test_exact_sums_fit_in_fp32_in_any_order(k):
    torch.manual_seed(k)
    x, weights = operands(fixtures.exact_sums(8, 96, k))

    def in_steps(matrix):
        """Each row's magnitudes as whole multiples of the largest power of two that divides all."""
        whole = (matrix.double().abs() * 2.0**24).long()
        lowest_bits = (whole & -whole).where(whole > 0, 1 << 62)
        return (whole // lowest_bits.amin(1, keepdim=True)).double()

    assert (in_steps(x) @ in_steps(weights).T).max() < 2**24


def test_the_fixtures_use_every_code_and_scale_and_make_the_quantiser_round():
    torch.manual_seed(0)
    sums, singles = fixtures.exact_sums(8, 256, 1024), fixtures.single_products(8, 256, 1024)
    assert len(sums["codes"].unique()) == 256
    assert len(sums["scales"].view(torch.uint8).unique()) == 127
    assert len(singles["scales"].view(torch.uint8).unique()) == 254
    for inputs in (sums, singles):
        assert (operands(inputs)[0] != inputs["x"]).float().mean() > 0.05


def with_bf16_partials(x, weights):
    parts = zip(x.split(2048, 1), weights.split(2048, 1), strict=True)
    return sum((a @ b.T).bfloat16() for a, b in parts).float()


FAULTS = {
    "none": lambda raw, x, weights: x @ weights.T,
    "zeros": lambda raw, x, weights: x @ weights.T * 0,
    "a dropped tail": lambda raw, x, weights: x[:, :-32] @ weights[:, :-32].T,
    "x not quantised": lambda raw, x, weights: raw.float() @ weights.T,
    "partial sums in bf16": lambda raw, x, weights: with_bf16_partials(x, weights),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("make", "check", "k"),
    [(fixtures.exact_sums, bit_for_bit, 16384), (fixtures.random, within_bound, 4096)],
)
def test_each_check_passes_a_right_kernel_and_fails_a_faulty_one(fault, make, check, k):
    torch.manual_seed(0)
    inputs = make(8, 128, k)
    y = FAULTS[fault](inputs["x"], *operands(inputs)) * inputs["alpha"]
    assert (check(dict(y=y.bfloat16()), product(**inputs), inputs) is None) == (fault == "none")
