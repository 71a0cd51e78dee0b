"""Builds the launches of attend.cu and merge.cu."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench import Launch, Scratch, Stamps, Struct
from mkbench.spec.templates import instance

from .paging import block_table, format_of, strides_in_heads
from .plan import THREADS, Plan

HERE = Path(__file__).parent
MERGE_THREADS, MERGE_ELEMENTS = 128, 64  # of a block


def launches_for(
    plan: Plan, like: Tensor, table: Tensor, out: Any, gate: Tensor | None, **operands: Any
) -> list[Launch]:
    """`like` has the cache's form, and `operands` are more fields of Operands in config.cuh.

    With `lengths` among them, and no `indices`, each row attends to all of its tokens.
    """
    problem, format = plan.problem, f"qsa::{format_of(like.dtype)}"
    rows, heads, size = problem.rows, problem.heads, problem.head_size
    page, head, token = strides_in_heads("the cache", like, size)
    operands |= dict(page_stride=page, head_stride=head, token_stride=token)
    operands |= dict(table=block_table(table, like))
    config = instance(
        "qsa::Config",
        *(format, size, heads, problem.kv_heads),
        *(like.shape[2], problem.selection, gate is not None),
        *(plan.cluster, plan.parts, plan.stages, plan.shared_bytes),
    )
    config = config if "indices" in operands else instance("qsa::Dense", config)
    if plan.parts == 1:
        return [_attend(plan, config, Struct(**operands, gate=gate, out=out))]
    sums = Scratch("part_sums", (rows, heads, plan.parts, size), torch.float32, temporary=True)
    states = Scratch("part_softmax", (*sums.shape[:3], 2), torch.float32, temporary=True)
    merge = Launch(
        str(HERE / "merge.cu"),
        instance("qsa::merge", format, size, plan.parts, gate is not None),
        grid=rows * heads * size // MERGE_ELEMENTS,
        block=MERGE_THREADS,
        args=(sums, states, gate, out),
        carveout=100,
        pdl=plan.gpu.has_pdl,
    )
    return [_attend(plan, config, Struct(**operands, part_sums=sums, part_softmax=states)), merge]


def _attend(plan: Plan, config: str, operands: Struct) -> Launch:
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
