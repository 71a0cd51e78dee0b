"""Builds the steps of lane dispatch and of the torch lane, and repacks B for the first."""

from typing import Literal

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Stamps, Step, Unsupported, once_per_input
from mkbench.formats.chunks import Problem, pack_chunks
from mkbench.formats.nvfp4 import GROUP
from mkbench.formats.products import Operand
from mkbench.spec.cost import Auto
from mkbench.spec.split_k import partial_sums
from mkbench.spec.templates import instance

from .fixtures import DTYPES
from .plan import TILE_KS
from .rule import Knobs, published, quickest


def dispatch(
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
    wgmma: bool | Auto = "auto",
    rule: Literal["model", "published"] = "model",
) -> list[Step]:
    """Launch a block for each tile and slice of k, which expands both operands to bf16."""
    problem = Problem(len(a), len(b), 2 * a.shape[1])
    knobs = Knobs(swap_ab, tile_m, tile_n, tile_k, ksr, wgmma)
    plan = quickest(gpu, problem, published(problem.m, knobs) if rule == "published" else knobs)
    tiling = plan.tiling
    operands = (a, a_scales, chunks(b, b_scales), y_of(a, b, dtype))
    in_l2 = tiling.ksr // tiling.cluster
    partials = partial_sums(tiling.blocks // in_l2 * tiling.consumers, in_l2, tiling.fragments)
    launch = Launch(
        "dispatch.cu",
        instance("gemm::dispatch", plan.config(fp16=dtype == "fp16")),
        grid=tiling.blocks,
        block=tiling.threads,
        args=(*operands, alpha, problem.m, problem.n, problem.k, *partials, Stamps(tiling.blocks)),
        shared_bytes=plan.shared_bytes,
        carveout=100,
        cluster=tiling.cluster,
        pdl=gpu.has_pdl,
        knobs={name: getattr(tiling, name) for name in vars(knobs)},
    )
    return [launch]


def stock_torch(
    gpu: Gpu, a: Tensor, a_scales: Tensor, b: Tensor, b_scales: Tensor, alpha: float, dtype: str
) -> list[Step]:
    """fp32 torch, on operands dequantised beforehand. It also runs on the CPU."""

    def multiply(left: Tensor, right: Tensor, y: Tensor) -> None:
        y.copy_((left @ right.T + 0.0) * alpha)

    operands = (each.values(torch.float32) for each in (Operand(a, a_scales), Operand(b, b_scales)))
    return [Call(multiply, args=(*operands, y_of(a, b, dtype)))]


def y_of(a: Tensor, b: Tensor, dtype: str) -> Out:
    return Out("y", (len(a), len(b)), DTYPES[dtype])


@once_per_input
def chunks(b: Tensor, b_scales: Tensor) -> Tensor:
    """Pack B as uint8 [k-blocks, strips, 1152], so that the blocks of a launch read neighbours.

    k is padded with zeros to a multiple of 256. Each eight codes are put in the order 0, 4, 1, 5,
    2, 6, 3, 7, and each eight groups of 16 with their scales in the order 0, 2, 4, 6, 1, 3, 5, 7.
    The result is that of mkbench.formats.chunks.pack_chunks, with its first two axes swapped.
    """
    n, more = len(b), -2 * b.shape[1] % max(TILE_KS)
    plain = Operand(b, b_scales).plain_scales
    if plain.float().isnan().any():
        raise Unsupported("a scale of B is NaN, which a chunk cannot hold")
    scales = torch.nn.functional.pad(plain.view(torch.uint8), (0, more // GROUP))
    codes = _in_pairs_four_apart(torch.nn.functional.pad(b, (0, more // 2)))
    # Of a k-block, a lane takes two groups that are neighbours in A, and four apart in a chunk.
    codes, scales = (
        each.reshape(n, -1, 4, 2, size).transpose(2, 3).reshape(n, -1)
        for each, size in ((codes, GROUP // 2), (scales, 1))
    )
    return pack_chunks(codes, scales.view(plain.dtype)).transpose(0, 1).contiguous()


def _in_pairs_four_apart(codes: Tensor) -> Tensor:
    """Put each eight codes in the order 0, 4, 1, 5, 2, 6, 3, 7, in which a stored word expands."""
    first, last = codes.unflatten(1, (-1, 2, 2)).unbind(2)
    return torch.stack([first & 15 | last << 4, first >> 4 | last & 0xF0], dim=3).flatten(1)
