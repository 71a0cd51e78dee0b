import pytest
import torch

from mkbench.formats.products import bounded_product, exact_sums, single_products


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("k", [32, 2048, 16384])
def test_exact_sums_are_exact_in_fp32_in_any_order(k):
    a, b = (each.values(torch.float64) for each in exact_sums((8,), (8,), k))
    terms = a[:, None] * b
    for order in (torch.arange(k), torch.randperm(k)):
        partial = terms[..., order].cumsum(2)
        assert torch.equal(partial.float().double(), partial)


@pytest.mark.parametrize("make", [exact_sums, single_products])
def test_operands_have_every_code_and_scales_of_every_kind(make):
    for operand in make((256,), (256,), 1024):
        scales = operand.plain_scales.float()
        assert len(torch.cat([operand.codes & 15, operand.codes >> 4]).unique()) == 16
        assert scales.isfinite().all() and scales.min() < -128 < 128 < scales.max()
        assert ((scales.abs() < 2**-6) & (scales != 0)).any()


def test_the_bound_admits_fp32_sums_and_not_bf16_ones():
    a, b = exact_sums((32,), (32,), 512)
    exact, bound = bounded_product(a, b, 0.3, torch.float16)
    terms = a.values(torch.float32)[:, None] * b.values(torch.float32)
    halves = terms.unflatten(2, (2, -1)).sum(3)
    assert (((halves.sum(2) * 0.3).half() - exact).abs() <= bound).all()
    assert (((halves.bfloat16().float().sum(2) * 0.3).half() - exact).abs() > bound).any()
