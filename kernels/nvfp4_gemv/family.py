"""Batched GEMV: an NVFP4 matrix times an NVFP4 vector, with fp16 out."""

import torch
from torch import Tensor

from mkbench import Family, Fixture, Lane, Work
from mkbench.formats.products import Operand, bounded_product, checks_of
from mkbench.spec.family import Named

from . import fixtures, lanes

within_bound, bit_for_bit = checks_of("c")


def product(a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor) -> Named:
    """Give the product in float64, and how near a lane must come."""
    c, bound = bounded_product(Operand(a, a_scales), Operand(b, b_scales), 1.0, torch.float16)
    return dict(c=c.squeeze(2), bound=bound.squeeze(2))


FAMILY = Family(
    shapes=[dict(m=384, k=7168, l=2), dict(m=100, k=192, l=3)],
    validate=fixtures.validate,
    inputs=fixtures.random,
    shape_of=fixtures.shape_of,
    reference=product,
    check=within_bound,
    fixtures={
        "exact sums": Fixture(fixtures.exact_sums, bit_for_bit),
        "single products": Fixture(fixtures.single_products, bit_for_bit),
        "large partial sums": Fixture(fixtures.large_partial_sums, bit_for_bit),
    },
    lanes=dict(
        fast=lanes.fast,
        lut=lanes.lut,
        op=lanes.operator,
        torch=Lane(lanes.stock_torch, prepared=("b", "b_scales")),
    ),
    hot=("b", "b_scales"),
    adapters=dict(matrix=fixtures.from_matrix, vector=fixtures.from_vector),
    nvfp4_adapters=dict(matrix=fixtures.from_checkpoint),
    work=lambda a, k: Work(2 * a.shape[:2].numel() * k, "fp32"),  # it uses no tensor cores
    on_device=True,
)
