"""The CUDA lane with its rule, the operator, and a lane from stock torch."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench import Call, Gpu, InOut, Launch, Out, Scratch, Stamps, Step, Struct, Unsupported
from mkbench.spec.cost import Auto, require_sm90
from mkbench.spec.family import call_with
from mkbench.spec.templates import instance

from ..sparse_attention.paging import block_table, format_of, page_stride
from .reference import in_torch

THREADS, TILE_KEYS = 128, 64
MAX_TILES, MAX_STAGES = 32, 8
LONGEST_RUN, STAGES = 16, 3
PREFETCHED_L2_SHARE = 1 / 3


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
        require_sm90(gpu, "bulk prefetches")
        (rows, heads, size), row_tiles = self.q.shape, math.ceil(self.shape[1] / TILE_KEYS)
        tile_bytes = TILE_KEYS * size * self.q.element_size()
        if tiles == "auto":
            tiles = min(math.ceil(row_tiles / max(1, 2 * gpu.sms // rows)), LONGEST_RUN)
        if stages == "auto":
            stages = min(tiles, STAGES)
        if not (1 <= tiles <= MAX_TILES and 1 <= stages <= MAX_STAGES):
            raise Unsupported(f"tiles is 1 to {MAX_TILES}, and stages 1 to {MAX_STAGES}")
        if stages * tile_bytes > gpu.shared_per_block:
            raise Unsupported(f"{stages} stages do not fit in {gpu.shared_per_block} bytes")
        operands = Struct(
            q=self.q,
            pooled=updated or self.pooled,
            page_stride=page_stride(self.pooled),
            requests=self.requests,
            lengths=self.lengths,
            table=block_table(self.table, self.pooled),
            scores=scores,
            early_blocks=int(PREFETCHED_L2_SHARE * gpu.l2_bytes / (tiles * tile_bytes)),
        )
        form = (f"qsa::{format_of(self.q.dtype)}", size, heads, self.pooled.shape[1], tiles, stages)
        config = instance("qsa::ScoreConfig", *form, isinstance(scores, Scratch))
        grid = (math.ceil(row_tiles / tiles), rows)
        return Launch(
            str(Path(__file__).with_name("score.cu")),
            instance("qsa::score", config),
            grid=grid,
            block=THREADS,
            args=(operands, Stamps(math.prod(grid))),
            shared_bytes=stages * tile_bytes,
            carveout=100,
            pdl=True,
            knobs=dict(tiles=tiles, stages=stages),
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
