"""Lane fp4_mma and its rule, which no measurement has fitted."""

import math

from torch import Tensor

from mkbench import Gpu, Launch, Stamps, Step, Struct, Unsupported
from mkbench.formats.chunks import STRIP_COLUMNS
from mkbench.spec.cost import Auto, require_sm80
from mkbench.spec.split_k import partial_sums
from mkbench.spec.templates import instance

from .lanes import y_of
from .plan import MOST_SLICES, MOST_STAGES, TILE_KS
from .rule import Knobs, published

FP4_ARCHS = ("sm_120a", "sm_120f", "sm_121a", "sm_121f")
WIDE_SIZES, NARROW_SIZES = (64, 128), (8, 16, 32, 64)
LEAST_SLICE_TILES = 4
LINE_BYTES = 128  # to which each operand's part of a stage is padded


def fp4_mma(
    gpu: Gpu,
    a: Tensor,
    a_scales: Tensor,
    b: Tensor,
    b_scales: Tensor,
    alpha: float,
    dtype: str,
    *,
    swap_ab: bool | Auto = "auto",
    tile_m: int | Auto = "auto",
    tile_n: int | Auto = "auto",
    tile_k: int | Auto = "auto",
    ksr: int | Auto = "auto",
) -> list[Step]:
    """Multiply by sm_120's block-scaled FP4 instruction, which any other GPU slowly emulates."""
    require_sm80(gpu)
    m, n, k = len(a), len(b), 2 * a.shape[1]
    swap_ab, tile_m, tile_n, tile_k = _tile(m, swap_ab, tile_m, tile_n, tile_k)
    wide, narrow = (tile_n, tile_m) if swap_ab else (tile_m, tile_n)
    if wide not in WIDE_SIZES or narrow not in NARROW_SIZES or tile_k not in TILE_KS:
        raise Unsupported(
            "a tile is 64 or 128 by 8, 16, 32 or 64, which is tile_n by tile_m with swap_ab, and "
            "else tile_m by tile_n, and tile_k is 128 or 256"
        )
    tiles, k_tiles = math.ceil(m / tile_m) * math.ceil(n / tile_n), math.ceil(k / tile_k)
    if ksr == "auto":
        ksr = max(1, min(2 * gpu.sms // tiles, k_tiles // LEAST_SLICE_TILES, MOST_SLICES))
    if not 1 <= ksr <= min(MOST_SLICES, k_tiles):
        raise Unsupported(f"ksr is from 1 to {MOST_SLICES}, and at most the {k_tiles} k tiles")

    stage_bytes = _tile_bytes(wide, tile_k) + _tile_bytes(narrow, tile_k)
    stages, warps = min(MOST_STAGES, gpu.shared_per_block // stage_bytes), wide // STRIP_COLUMNS
    sums, tickets = partial_sums(tiles * warps, ksr, narrow // 8)
    problem = Struct(
        a=Struct(codes=a, scales=a_scales, rows=m),
        b=Struct(codes=b, scales=b_scales, rows=n),
        y=y_of(a, b, dtype),
        alpha=alpha,
        k=k,
        partial_sums=sums,
        tickets=tickets,
    )
    form = (swap_ab, wide, narrow, tile_k, ksr, stages, gpu.arch not in FP4_ARCHS)
    config = instance("fp4_gemm::Config", *form, n % 2 == 0, dtype == "fp16", stages * stage_bytes)
    launch = Launch(
        "fp4_mma.cu",
        instance("fp4_gemm::fp4_mma", config),
        grid=tiles * ksr,
        block=32 * warps,
        args=(problem, Stamps(tiles * ksr)),
        shared_bytes=stages * stage_bytes,
        carveout=100,
        pdl=gpu.has_pdl,
        knobs=dict(swap_ab=swap_ab, tile_m=tile_m, tile_n=tile_n, tile_k=tile_k, ksr=ksr),
    )
    return [launch]


def _tile(
    m: int, swap_ab: bool | Auto, tile_m: int | Auto, tile_n: int | Auto, tile_k: int | Auto
) -> tuple[bool, int, int, int]:
    """Follow the published thresholds, with the least narrow side that holds a small m."""
    usual = published(m, Knobs(swap_ab=swap_ab, tile_k=tile_k))
    if tile_m == "auto" and usual.swap_ab:
        tile_m = next((size for size in NARROW_SIZES if size >= m), NARROW_SIZES[-1])
    elif tile_m == "auto":
        tile_m = WIDE_SIZES[0] if usual.tile_m == "auto" else usual.tile_m
    return bool(usual.swap_ab), tile_m, 64 if tile_n == "auto" else tile_n, int(usual.tile_k)


def _tile_bytes(rows: int, tile_k: int) -> int:
    return math.ceil(rows * (tile_k // 2 + tile_k // 16) / LINE_BYTES) * LINE_BYTES
