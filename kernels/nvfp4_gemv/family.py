"""Batched GEMV: an NVFP4 matrix times an NVFP4 vector, with fp16 out."""

from mkbench import Family, Fixture

from . import fixtures, lanes, reference

FAMILY = Family(
    shapes=[dict(m=384, k=7168, l=2), dict(m=100, k=192, l=3)],
    validate=fixtures.validate,
    inputs=fixtures.random,
    reference=reference.product,
    check=reference.within_bound,
    fixtures={
        "exact sums": Fixture(fixtures.exact_sums, reference.bit_for_bit),
        "single products": Fixture(fixtures.single_products, reference.bit_for_bit),
        "large partial sums": Fixture(fixtures.large_partial_sums, reference.bit_for_bit),
    },
    lanes=dict(fast=lanes.fast, lut=lanes.lut, torch=lanes.stock_torch),
    hot=("b", "b_scales"),
    adapters=dict(matrix=fixtures.from_matrix, vector=fixtures.from_vector),
    on_device=True,
)
