"""The CUDA lane, the operator, and a lane from stock torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench import Call, Gpu, InOut, Launch, Out, Scratch, Stamps, Step, Struct
from mkbench.spec.cost import Auto
from mkbench.spec.family import call_with
from mkbench.spec.templates import instance

from ..sparse_attention.paging import block_table, format_of, page_stride
from .plan import THREADS, plan_for
from .reference import in_torch


@dataclass(frozen=True)
class Scoring:
    q: Tensor
    pooled: Tensor
    table: Tensor
    requests: Tensor
    lengths: Tensor

    @property
    def args(self) -> tuple[Tensor, ...]:
        return self.q, self.pooled, self.table, self.requests, self.lengths

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.q), self.table.shape[1] * self.pooled.shape[1]

    def launch(
        self,
        gpu: Gpu,
        scores: Out | Scratch,
        tiles: int | Auto = "auto",
        stages: int | Auto = "auto",
        updated: InOut | None = None,
    ) -> Launch:
        """Scores in a Scratch are for top-k alone. `updated` is the cache, if a step writes it."""
        rows, heads, size = self.q.shape
        plan = plan_for(gpu, *self.shape, size, tiles, stages)
        operands = Struct(
            q=self.q,
            pooled=updated or self.pooled,
            page_stride=page_stride(self.pooled),
            requests=self.requests,
            lengths=self.lengths,
            table=block_table(self.table, self.pooled),
            scores=scores,
            rows=rows,
            long_rows=plan.long_rows,
            early_blocks=plan.early_blocks,
        )
        form = (f"qsa::{format_of(self.q.dtype)}", size, heads, self.pooled.shape[1])
        knobs = dict(tiles=plan.tiles, stages=plan.stages)
        config = instance("qsa::ScoreConfig", *form, *knobs.values(), isinstance(scores, Scratch))
        return Launch(
            str(Path(__file__).with_name("score.cu")),
            instance("qsa::score", config),
            grid=plan.blocks,
            block=THREADS,
            args=(operands, Stamps(plan.blocks)),
            shared_bytes=plan.shared_bytes,
            carveout=100,
            pdl=gpu.has_pdl,
            knobs=knobs,
        )


def stream(
    gpu: Gpu,
    *,
    tiles: int | Auto = "auto",
    stages: int | Auto = "auto",
    **inputs: Any,
) -> list[Step]:
    """Stream runs of `tiles` x 64 keys through each block's tensor cores."""
    own = call_with(Scoring, inputs)
    return [own.launch(gpu, Out("scores", own.shape, torch.float32), tiles, stages)]


def operator(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Call ops.block_scores, which launches lane stream."""
    from mkbench import ops

    own = call_with(Scoring, inputs)
    return [Call(ops.block_scores, own.args, returns=Out("scores", own.shape, torch.float32))]


def stock_torch(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Gather the pages, and multiply in fp32, as the model's own definition does."""
    own = call_with(Scoring, inputs)
    return [Call(in_torch, own.args, returns=Out("scores", own.shape, torch.float32))]
