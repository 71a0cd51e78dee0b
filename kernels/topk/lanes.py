"""The launches of the two CUDA lanes."""

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Out, Stamps, Step, Unsupported
from mkbench.spec.templates import instance

from .plan import GVR_CAPACITY, Cluster, GvrPlan, Problem, SampledPlan, gvr_plan, sampled_plan
from .shape import DTYPES

MAX_REFINE_LEVELS = 2  # with the first histogram, these tell all 32 bits of a key apart
_FORMATS = {dtype: name for name, dtype in DTYPES.items()}
_MARKS = dict(
    sampled=("threshold_set", "gathered", "cut_found", "fell_back"),
    gvr=("guessed", "verified", "collected", "refined", "fell_back"),
)


def sampled(
    gpu: Gpu,
    logits: Tensor,
    seq_lens: Tensor,
    k: int,
    next_n: int,
    compress_ratio: int,
    *,
    cluster: Cluster = "auto",
) -> list[Step]:
    """Read each row once, unless the sample that gives its threshold misleads."""
    plan = sampled_plan(gpu, _problem(logits, k), cluster)
    tiling = (plan.short_vectors, plan.tile_vectors, plan.stages, plan.list_capacity)
    own = (plan.prefetched_vectors(gpu),)
    return [_launch("sampled", plan, tiling, logits, seq_lens, k, next_n, compress_ratio, own)]


def gvr(
    gpu: Gpu,
    logits: Tensor,
    seq_lens: Tensor,
    hint: Tensor,
    k: int,
    next_n: int,
    compress_ratio: int,
    *,
    p2_warp_redundant: bool = True,
    p4_warp_redundant: bool = True,
    refine_levels: int = MAX_REFINE_LEVELS,
    cluster: Cluster = "auto",
) -> list[Step]:
    """Guess a threshold from the hint, verify it by counting, and refine among the candidates."""
    if not 0 <= refine_levels <= MAX_REFINE_LEVELS:
        raise Unsupported(f"refine_levels is 0 to {MAX_REFINE_LEVELS}, not {refine_levels}")
    if hint.dtype != torch.int32 or hint.shape != (len(logits), k) or not hint.is_contiguous():
        raise Unsupported("the hint must be contiguous int32 [rows, k]")
    plan = gvr_plan(gpu, _problem(logits, k), cluster)
    form = (GVR_CAPACITY, p2_warp_redundant, p4_warp_redundant)
    own = (hint, refine_levels)
    return [_launch("gvr", plan, form, logits, seq_lens, k, next_n, compress_ratio, own)]


def _problem(logits: Tensor, k: int) -> Problem:
    rows, width = logits.shape
    if logits.dtype not in _FORMATS or (width > 1 and logits.stride(1) != 1):
        raise Unsupported("logits must be fp32, bf16 or fp16, with each row contiguous")
    return Problem(rows, width, k, logits.dtype.itemsize)


def _launch(
    name: str,
    plan: GvrPlan | SampledPlan,
    own_template_args: tuple[int, ...],
    logits: Tensor,
    seq_lens: Tensor,
    k: int,
    next_n: int,
    compress_ratio: int,
    own_args: tuple[object, ...],
) -> Launch:
    rows, width = logits.shape
    if seq_lens.dtype != torch.int32 or not seq_lens.is_contiguous():
        raise Unsupported("seq_lens must be contiguous int32")
    indices = Out("indices", (rows, k), torch.int32)
    sizes = (logits.stride(0), width, compress_ratio.bit_length() - 1)
    stamps = Stamps(rows * plan.cluster, extra=_MARKS[name])
    block = (plan.threads, plan.cluster, plan.blocks_per_sm, plan.shared_bytes)
    config = instance("topk::Config", f"topk::{_FORMATS[logits.dtype]}", k, *block)
    return Launch(
        f"{name}.cu",
        instance(f"topk::{name}", config, *own_template_args),
        grid=(rows // next_n * plan.cluster, next_n),
        block=plan.threads,
        args=(logits, seq_lens, indices, *sizes, *own_args, stamps),
        shared_bytes=plan.shared_bytes,
        cluster=plan.cluster,
        pdl=True,
        knobs=dict(cluster=plan.cluster),
    )
