"""The chain of CUDA kernels, the operators, stock torch, and dense attention."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from mkbench import Call, Gpu, InOut, Launch, Out, Scratch, Step
from mkbench.spec.family import call_with
from mkbench.spec.templates import instance

from ..qsa_pool import lanes as pool
from ..qsa_pool import reference as pool_reference
from ..qsa_score import reference as score_reference
from ..qsa_score.lanes import Scoring
from ..sparse_attention import peers
from ..sparse_attention.lanes import Attention
from ..sparse_attention.paging import BLOCK_TOKENS
from ..sparse_attention.plan import plan_for
from ..sparse_attention.reference import gathered, places_of
from ..topk import lanes as topk
from .reference import everything, of_indexer, selected

LIST_THREADS = 512
_NAMES = ("raw", "weight", "cos_sin", "index_table", "requests", "lengths", "index_q")
_ATTENDED = ("q", "cache", "table", "gate")


def _indices(rows: int, k: int) -> Out:
    return Out("indices", (rows, (k + 1) * BLOCK_TOKENS), torch.int32)


def selecting(
    gpu: Gpu, scoring: Scoring, indices: Out, updated: InOut | None = None
) -> list[Launch]:
    (rows, width), k = scoring.shape, indices.shape[1] // BLOCK_TOKENS - 1
    scores = Scratch("scores", (rows, width), torch.float32, temporary=True)
    winners = Scratch("winners", (rows, k), torch.int32, temporary=True)
    words = math.ceil(width / 32 / LIST_THREADS)
    listing = Launch(
        str(Path(__file__).with_name("list.cu")),
        instance("qsa::list", k, words),
        grid=rows,
        block=LIST_THREADS,
        args=(winners, scoring.lengths, indices, width),
        shared_bytes=4 * (2 * LIST_THREADS * words + LIST_THREADS // 32),
        carveout=100,
        pdl=gpu.has_pdl,
    )
    top_k = topk.between(gpu, scores, scoring.lengths, BLOCK_TOKENS, winners)
    return [scoring.launch(gpu, scores, updated=updated), top_k, listing]


def select(gpu: Gpu, k: int, **inputs: Any) -> list[Step]:
    """The three steps that ops.select_tokens launches, on the inputs of family qsa_score."""
    scoring = call_with(Scoring, inputs)
    return [*map(_plain, selecting(gpu, scoring, _indices(len(scoring.q), k)))]


def chain(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Pool, score, select, list and attend, each with PDL."""
    indexer, pooled = of_indexer(inputs), InOut("pooled", inputs["pooled"])
    indices = _indices(len(inputs["q"]), inputs["k"])
    attention = call_with(Attention, inputs | dict(indices=indices))
    steps = [
        pool.launch(gpu, call_with(pool_reference.Pooling, indexer), pooled),
        *selecting(gpu, call_with(Scoring, indexer), indices, pooled),
        *attention.launches(plan_for(gpu, attention.problem)),
    ]
    return [*map(_plain, steps)]


def _plain(step: Launch) -> Launch:
    """Drops the knobs, which belong to the step's own family."""
    return replace(step, knobs={})


def _path(stages: Any, constants: tuple[float, int, float], pooled: Tensor, *rest: Tensor) -> Any:
    (pool_keys_, select_tokens, attend), (eps, k, scale) = stages, constants
    *pooling, index_q, q, cache, table, gate = rest
    index_table, requests, lengths = pooling[-3:]
    pool_keys_(pooled, *pooling, eps)
    indices = select_tokens(index_q, pooled, index_table, requests, lengths, k)
    return indices, attend(q, cache, indices, table, requests, gate, scale=scale)


def _calls(inputs: dict[str, Any], *stages: Any, capturable: bool = True) -> list[Step]:
    q, constants = inputs["q"], (inputs["eps"], inputs["k"], inputs["scale"])
    args = (InOut("pooled", inputs["pooled"]), *(inputs[name] for name in _NAMES + _ATTENDED))
    outs = (_indices(len(q), inputs["k"]), Out("out", q.shape, q.dtype))
    return [Call(partial(_path, stages, constants), args, returns=outs, capturable=capturable)]


def operator(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Call ops.pool_keys_, ops.select_tokens and ops.sparse_attention, which launch lane chain."""
    from mkbench import ops

    return _calls(inputs, ops.pool_keys_, ops.select_tokens, ops.sparse_attention)


def select_in_torch(
    q: Tensor, pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor, k: int
) -> Tensor:
    return selected(score_reference.in_torch(q, pooled, table, requests, lengths), lengths, k)


def stock_torch(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Each stage's own lane from stock torch. Its pooling waits for the GPU."""
    stages = (pool_reference.in_torch, select_in_torch, peers.in_torch)
    return _calls(inputs, *stages, capturable=False)


def dense(
    gpu: Gpu,
    q: Tensor,
    gate: Tensor,
    cache: Tensor,
    table: Tensor,
    requests: Tensor,
    lengths: Tensor,
    scale: float,
) -> list[Step]:
    """Attend to every token with torch's FlashAttention, from a cache that is made contiguous."""
    places = places_of(cache, everything(lengths), table, requests)
    keys, values = (each.contiguous() for each in gathered(cache, *places))
    own = lengths.tolist()

    def of_length(length: int, q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if length <= 0:
            return torch.zeros_like(q)
        grouped = q.unflatten(1, (keys.shape[1], -1))
        keys, values = keys[:, :, :length], values[:, :, :length]
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            out = scaled_dot_product_attention(grouped, keys, values, scale=scale)
        return out.reshape(q.shape)

    def attend(gate: Tensor, *operands: Tensor) -> Tensor:
        """Rows of one length take one call, and others a call each."""
        if len(set(own)) == 1:
            return of_length(own[0], *operands) * gate.sigmoid()
        rows = zip(own, *(each.split(1) for each in operands), strict=True)
        return torch.cat([of_length(*row) for row in rows]) * gate.sigmoid()

    return [Call(attend, (gate, q, keys, values), returns=Out("out", q.shape, q.dtype))]
