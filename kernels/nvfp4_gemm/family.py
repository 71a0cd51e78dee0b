"""GEMM for a small m: NVFP4 activations times NVFP4 weights, with bf16 or fp16 out."""

import torch
from torch import Tensor

from mkbench import Family, Fixture, Lane, Work
from mkbench.formats.chunks import FRAGMENT
from mkbench.formats.products import Operand, bounded_product, checks_of

from . import fixtures, fp4_mma, lanes, peers, rule
from .fixtures import DTYPES

within_bound, bit_for_bit = checks_of("y", FRAGMENT)


def product(
    a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, alpha: float, dtype: str
) -> dict[str, Tensor]:
    in_fp32 = torch.tensor(alpha, dtype=torch.float32).item()
    y, bound = bounded_product(Operand(a, a_scales), Operand(b, b_scales), in_fp32, DTYPES[dtype])
    return dict(y=y, bound=bound)


FAMILY = Family(
    shapes=[dict(m=16, n=4096, k=4096), dict(m=130, n=257, k=1056, dtype="fp16")],
    validate=fixtures.validate,
    inputs=fixtures.random,
    shape_of=fixtures.shape_of,
    reference=product,
    check=within_bound,
    fixtures={
        "exact sums": Fixture(fixtures.exact_sums, bit_for_bit),
        "single products": Fixture(fixtures.single_products, bit_for_bit),
        "large sums": Fixture(fixtures.large_sums, bit_for_bit),
    },
    lanes=dict(
        dispatch=lanes.dispatch,
        fp4_mma=fp4_mma.fp4_mma,
        torch=Lane(lanes.stock_torch, prepared=("a", "a_scales")),
        cublas=Lane(peers.cublas, reference=peers.cublas_product),
        humming=Lane(peers.humming, reference=peers.humming_product, deterministic=False),
    ),
    hot=("a", "a_scales", "a_bf16"),
    constrained=("a_bf16",),
    adapters=dict(activations=fixtures.from_activations, weights=fixtures.from_weights),
    nvfp4_adapters=dict(weights=fixtures.from_checkpoint),
    work=lambda m, n, k: Work(2 * m * n * k, "bf16"),  # to which both operands are widened
    on_device=True,
    cost_model=rule.MODEL,
)
