"""The CUDA lane and the operator."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Step
from mkbench.spec.cost import Auto
from mkbench.spec.family import call_with

from .launches import launches_for
from .plan import Plan, Problem, plan_for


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
        out = Out("out", self.q.shape, self.q.dtype)
        lists = dict(indices=self.indices, requests=self.requests, scale=self.scale)
        operands = dict(q=self.q, cache=self.cache, **lists)
        return launches_for(plan, self.cache, self.table, out, self.gate, **operands)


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
