"""The CUDA lane and the operator."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Scratch, Stamps, Step, Struct
from mkbench.spec.cost import Auto
from mkbench.spec.family import call_with
from mkbench.spec.templates import instance

from .paging import block_table, format_of, strides_in_heads
from .plan import THREADS, Plan, Problem, plan_for

HERE = Path(__file__).parent
MERGE_THREADS, MERGE_ELEMENTS = 128, 64  # of a block


@dataclass(frozen=True)
class Attention:
    q: Tensor
    cache: Tensor
    indices: Tensor | Out  # or an earlier step's output
    table: Tensor
    requests: Tensor
    scale: float
    gate: Tensor | None = None

    @property
    def problem(self) -> Problem:
        rows, heads, head_size = self.q.shape
        return Problem(rows, heads, self.cache.shape[1], head_size, self.indices.shape[1] - 1)

    def launches(self, plan: Plan) -> list[Launch]:
        rows, heads, size = self.q.shape
        out = Out("out", (rows, heads, size), self.q.dtype)
        if plan.parts == 1:
            return [self._attend(plan, gate=self.gate, out=out)]
        sums = Scratch("part_sums", (rows, heads, plan.parts, size), torch.float32, temporary=True)
        states = Scratch("part_softmax", (*sums.shape[:3], 2), torch.float32, temporary=True)
        form = (self._format, size, plan.parts, self.gate is not None)
        merge = Launch(
            str(HERE / "merge.cu"),
            instance("qsa::merge", *form),
            grid=self.q.numel() // MERGE_ELEMENTS,
            block=MERGE_THREADS,
            args=(sums, states, self.gate, out),
            carveout=100,
            pdl=plan.gpu.has_pdl,
        )
        return [self._attend(plan, part_sums=sums, part_softmax=states), merge]

    @property
    def _format(self) -> str:
        return f"qsa::{format_of(self.q.dtype)}"

    def _attend(self, plan: Plan, **results: Any) -> Launch:
        problem = plan.problem
        page, head, token = strides_in_heads("the cache", self.cache, problem.head_size)
        operands = Struct(
            q=self.q,
            cache=self.cache,
            page_stride=page,
            head_stride=head,
            token_stride=token,
            indices=self.indices,
            requests=self.requests,
            table=block_table(self.table, self.cache),
            scale=self.scale,
            **results,
        )
        config = instance(
            "qsa::Config",
            *(self._format, problem.head_size, problem.heads, problem.kv_heads),
            *(self.cache.shape[2], problem.selection, self.gate is not None),
            *(plan.cluster, plan.parts, plan.stages, plan.shared_bytes),
        )
        return Launch(
            str(HERE / "attend.cu"),
            instance("qsa::attend", config),
            grid=plan.grid,
            block=THREADS,
            args=(operands, Stamps(math.prod(plan.grid), extra=("located",))),
            shared_bytes=plan.shared_bytes,
            carveout=100,
            cluster=plan.cluster,
            pdl=plan.gpu.has_pdl,
            knobs=dict(cluster=plan.cluster, parts=plan.parts, stages=plan.stages),
        )


def split(
    gpu: Gpu,
    *,
    cluster: int | Auto = "auto",
    parts: int | Auto = "auto",
    stages: int | Auto = "auto",
    **inputs: Any,
) -> list[Step]:
    """Share each list among `parts` clusters of blocks, which stream its keys and values."""
    attention = call_with(Attention, inputs)
    return [*attention.launches(plan_for(gpu, attention.problem, cluster, parts, stages))]


def operator(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Call ops.sparse_attention, which launches lane split."""
    from mkbench import ops

    own = call_with(Attention, inputs)

    def attend(q: Tensor, cache: Tensor, *rest: Tensor) -> Tensor:
        return ops.sparse_attention(q, cache, *rest, scale=own.scale)

    args = (own.q, own.cache, own.indices, own.table, own.requests, own.gate)
    return [Call(attend, args, returns=Out("out", own.q.shape, own.q.dtype))]
