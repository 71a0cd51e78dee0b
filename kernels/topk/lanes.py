"""The two CUDA lanes, the operator, and a lane from stock torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Scratch, Stamps, Step, Unsupported
from mkbench.spec.cost import Auto
from mkbench.spec.family import call_with
from mkbench.spec.templates import instance

from .inputs import DTYPES
from .plan import GVR_CAPACITY, GvrPlan, Problem, SampledPlan, gvr_plan, sampled_plan
from .reference import beyond, valid_columns

MAX_REFINE_LEVELS = 2  # with the first histogram, these tell all 32 bits of a key apart
_FORMATS = {dtype: name for name, dtype in DTYPES.items()}
_MARKS = dict(
    sampled=("threshold_set", "gathered", "cut_found", "fell_back"),
    gvr=("guessed", "verified", "collected", "refined", "fell_back"),
)


@dataclass(frozen=True)
class Batch:
    """The inputs that both kernels take."""

    logits: Tensor
    seq_lens: Tensor
    k: int
    next_n: int
    compress_ratio: int

    def problem(self) -> Problem:
        rows, width = self.logits.shape
        if self.logits.dtype not in _FORMATS or (width > 1 and self.logits.stride(1) != 1):
            raise Unsupported("logits must be fp32, bf16 or fp16, with each row contiguous")
        if self.seq_lens.dtype != torch.int32 or not self.seq_lens.is_contiguous():
            raise Unsupported("seq_lens must be contiguous int32")
        return Problem(rows, width, self.k, self.logits.dtype.itemsize)

    def launch(
        self,
        gpu: Gpu,
        name: str,
        plan: GvrPlan | SampledPlan,
        form: tuple[int, ...],
        *own_args: object,
    ) -> Launch:
        """Launch a kernel, whose template arguments after the Config are `form`."""
        rows, width = self.logits.shape
        indices = Out("indices", (rows, self.k), torch.int32)
        sizes = (self.logits.stride(0), width, self.compress_ratio.bit_length() - 1)
        stamps = Stamps(rows * plan.cluster, extra=_MARKS[name])
        block = (plan.threads, plan.cluster, plan.blocks_per_sm, plan.shared_bytes)
        config = instance("topk::Config", f"topk::{_FORMATS[self.logits.dtype]}", self.k, *block)
        return Launch(
            f"{name}.cu",
            instance(f"topk::{name}", config, *form),
            grid=(rows // self.next_n * plan.cluster, self.next_n),
            block=plan.threads,
            args=(self.logits, self.seq_lens, indices, *sizes, *own_args, stamps),
            shared_bytes=plan.shared_bytes,
            cluster=plan.cluster,
            pdl=gpu.has_pdl,
            knobs=dict(cluster=plan.cluster),
        )


def sampled(gpu: Gpu, *, cluster: int | Auto = "auto", **inputs: Any) -> list[Step]:
    """Read each row once, unless the sample that gives its threshold misleads."""
    return [_sampled(gpu, call_with(Batch, inputs), cluster)]


def _sampled(gpu: Gpu, batch: Batch, cluster: int | Auto) -> Launch:
    plan = sampled_plan(gpu, batch.problem(), cluster)
    form = (plan.short_vectors, plan.tile_vectors, plan.stages, plan.list_capacity)
    return batch.launch(gpu, "sampled", plan, form, *plan.prefetched_vectors(gpu))


def between(
    gpu: Gpu, scores: Scratch, seq_lens: Tensor, compress_ratio: int, winners: Scratch
) -> Launch:
    """Lane sampled, as a step between two of another family's."""
    like = torch.empty(scores.shape, dtype=scores.dtype, device="meta")
    batch = Batch(like, seq_lens, winners.shape[1], 1, compress_ratio)
    launch = _sampled(gpu, batch, "auto")
    source = str(Path(__file__).with_name("sampled.cu"))
    return replace(launch, source=source, args=(scores, seq_lens, winners, *launch.args[3:]))


def gvr(
    gpu: Gpu,
    hint: Tensor,
    *,
    p2_warp_redundant: bool = True,
    p4_warp_redundant: bool = True,
    refine_levels: int = MAX_REFINE_LEVELS,
    cluster: int | Auto = "auto",
    **inputs: Any,
) -> list[Step]:
    """Guess a threshold from the hint, verify it by counting, and refine among the candidates."""
    if not 0 <= refine_levels <= MAX_REFINE_LEVELS:
        raise Unsupported(f"refine_levels is 0 to {MAX_REFINE_LEVELS}, not {refine_levels}")
    batch = call_with(Batch, inputs)
    wanted = (torch.int32, (len(batch.logits), batch.k))
    if (hint.dtype, hint.shape) != wanted or not hint.is_contiguous():
        raise Unsupported("the hint must be contiguous int32 [rows, k]")
    plan = gvr_plan(gpu, batch.problem(), cluster)
    form = (GVR_CAPACITY, p2_warp_redundant, p4_warp_redundant)
    return [batch.launch(gpu, "gvr", plan, form, hint, refine_levels)]


def operator(
    gpu: Gpu, logits: Tensor, seq_lens: Tensor, k: int, next_n: int, compress_ratio: int
) -> list[Step]:
    """Call ops.top_k, which launches lane sampled."""
    from mkbench import ops

    def top_k(logits: Tensor, seq_lens: Tensor) -> Tensor:
        return ops.top_k(logits, k, seq_lens, next_n=next_n, compress_ratio=compress_ratio)

    return [Call(top_k, (logits, seq_lens), returns=Out("indices", (len(logits), k), torch.int32))]


def stock_torch(
    gpu: Gpu, logits: Tensor, seq_lens: Tensor, k: int, next_n: int, compress_ratio: int
) -> list[Step]:
    """Call torch.topk. It reads its inputs as it plans, which no served lane may, to save work."""
    rows, width = logits.shape
    lengths = valid_columns(seq_lens, next_n, compress_ratio, width)
    n = int(lengths.max())
    indices = Out("indices", (rows, k), torch.int64)

    def bare(logits: Tensor, values: Tensor, indices: Tensor) -> None:
        torch.topk(logits[:, :n], k, sorted=False, out=(values, indices))

    if n > k and int(lengths.min()) == n:
        return [Call(bare, args=(logits, Out("values", (rows, k), logits.dtype), indices))]

    ties_with_mask = bool(logits.isneginf().any())

    def masked(logits: Tensor, seq_lens: Tensor, indices: Tensor) -> None:
        lengths = valid_columns(seq_lens, next_n, compress_ratio, width)
        indices.copy_(torch.arange(k, device=logits.device)).masked_fill_(beyond(lengths, k), -1)
        if n > k:
            scores = logits[:, :n]
            if ties_with_mask:
                scores = scores.double().clamp(min=torch.finfo(torch.float64).min)
            top = scores.masked_fill(beyond(lengths, n), -torch.inf).topk(k, sorted=False)
            torch.where(lengths[:, None] > k, top.indices, indices, out=indices)

    return [Call(masked, args=(logits, seq_lens, indices))]
