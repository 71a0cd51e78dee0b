"""GEMM for a small m: NVFP4 activations times NVFP4 weights, with bf16 or fp16 out."""

from mkbench import Family, Fixture, Lane

from . import fixtures, lanes, peers, reference, rule

FAMILY = Family(
    shapes=[dict(m=16, n=4096, k=4096), dict(m=130, n=257, k=1056, dtype="fp16")],
    validate=fixtures.validate,
    inputs=fixtures.random,
    reference=reference.product,
    check=reference.within_bound,
    fixtures={
        "exact sums": Fixture(fixtures.exact_sums, reference.bit_for_bit),
        "single products": Fixture(fixtures.single_products, reference.bit_for_bit),
        "large sums": Fixture(fixtures.large_sums, reference.bit_for_bit),
    },
    lanes=dict(
        dispatch=lanes.dispatch,
        torch=peers.stock_torch,
        cublas=Lane(peers.cublas, reference=peers.cublas_product),
        humming=Lane(peers.humming, reference=peers.humming_product, deterministic=False),
    ),
    hot=("a", "a_scales", "a_bf16"),
    constrained=("a_bf16",),
    adapters=dict(activations=fixtures.from_activations, weights=fixtures.from_weights),
    on_device=True,
    cost_model=rule.MODEL,
)
