"""Decode GEMM: bf16 activations, quantised to e4m3 in the kernel, times NVFP4 weights."""

from mkbench import Family, Fixture, Lane, Work
from mkbench.peers import cublas, humming

from . import fixtures, lanes, peers, reference, rule

FAMILY = Family(
    shapes=[dict(m=8, n=4096, k=4096)],
    validate=fixtures.validate,
    inputs=fixtures.random,
    shape_of=fixtures.shape_of,
    reference=reference.product,
    check=reference.within_bound,
    fixtures={
        "exact sums": Fixture(fixtures.exact_sums, reference.bit_for_bit),
        "single products": Fixture(fixtures.single_products, reference.bit_for_bit),
    },
    lanes=dict(
        v2=lanes.v2,
        v1=lanes.v1,
        op=lanes.operator,
        torch=reference.stock_torch,
        cublas=Lane(cublas.cublas, reference=cublas.product),
        cublas_fp8=Lane(peers.cublas_fp8, reference=peers.fp8_product),
        int4=Lane(peers.int4, reference=peers.int4_product),
        humming=Lane(humming.humming, reference=humming.product, deterministic=False),
    ),
    hot=("x",),
    activations=("x",),
    adapters=dict(weights=fixtures.from_weights),
    nvfp4_adapters=dict(weights=fixtures.from_checkpoint),
    work=lambda m, n, k: Work(2 * m * n * k, "bf16"),  # to which both operands are widened
    on_device=True,
    cost_model=rule.MODEL,
)
