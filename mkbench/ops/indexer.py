"""The indexer of query-sparse attention as operators: pooling, scoring and selecting."""

from typing import Any, get_args

import torch
from torch import Tensor

from mkbench.ops.library import define, detached
from mkbench.ops.served import ServedOnCache, shipped
from mkbench.spec.family import Named

_PATH = shipped("qsa.lanes")
_KS = get_args(shipped("qsa.inputs").Blocks)
_MAX_CONTEXT = shipped("qsa.inputs").MAX_CONTEXT
_BLOCK_TOKENS = shipped("sparse_attention.paging").BLOCK_TOKENS
_POOLED = ("pooled", "raw", "weight", "cos_sin", "table", "requests", "lengths")
_SCORED = ("pooled", "q", "table", "requests", "lengths")


def _pool_inputs(*args: Any) -> Named:
    inputs = dict(zip(_POOLED, args[:-1], strict=True))
    shipped("qsa_pool.inputs").shape_of(**inputs)
    return inputs | dict(eps=args[-1])


def _score_inputs(*tensors: Tensor) -> Named:
    inputs = dict(zip(_SCORED, tensors, strict=True))
    shipped("qsa_score.inputs").shape_of(**inputs)
    return inputs


def _select_inputs(*args: Any) -> Named:
    if args[-1] not in _KS:
        raise ValueError(f"k is 512, 1024 or 2048 blocks, not {args[-1]}")
    inputs = _score_inputs(*args[:-1])
    if inputs["table"].shape[1] * inputs["pooled"].shape[1] * _BLOCK_TOKENS > _MAX_CONTEXT:
        raise ValueError(f"the table may have room for at most {_MAX_CONTEXT:,} tokens")
    return inputs | dict(k=args[-1])


_POOL = ServedOnCache("pool_keys_", "qsa_pool", _POOLED, _pool_inputs)
_SCORE = ServedOnCache("block_scores", "qsa_score", _SCORED, _score_inputs)
_SELECT = ServedOnCache("select_tokens", "qsa_score", _SCORED, _select_inputs, _PATH.select)


def _pool_fake(*args: Any) -> None:
    _POOL.checked(args[:-1], args[-1])


def _pool_on_gpu(*args: Any) -> None:
    (_POOL if args[-2].numel() else _POOL.checked)(args[:-1], args[-1])


def _pool_on_cpu(*args: Any) -> None:
    inputs = _POOL.checked(args[:-1], args[-1])
    if len(inputs["lengths"]):
        _POOL.shape(inputs)
        shipped("qsa_pool.reference").in_torch(*args)


def _score_fake(pooled: Tensor, q: Tensor, table: Tensor, *rest: Tensor) -> Tensor:
    _SCORE.checked((pooled, q, table, *rest))
    return q.new_empty(q.shape[0], table.shape[1] * pooled.shape[1], dtype=torch.float32)


def _score_on_cpu(pooled: Tensor, q: Tensor, *rest: Tensor) -> Tensor:
    scores = _score_fake(pooled, q, *rest)
    if q.numel():
        _SCORE.shape(_score_inputs(pooled, q, *rest))
        scores.copy_(_scores_in_torch(q, pooled, *rest))
    return scores


def _scores_in_torch(*tensors: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return shipped("qsa_score.reference").in_torch(*tensors)  # type: ignore[no-any-return]


def _select_fake(pooled: Tensor, q: Tensor, *rest: Any) -> Tensor:
    _SELECT.checked((pooled, q, *rest[:-1]), rest[-1])
    return q.new_empty(q.shape[0], (rest[-1] + 1) * _BLOCK_TOKENS, dtype=torch.int32)


def _select_on_cpu(pooled: Tensor, q: Tensor, *rest: Any) -> Tensor:
    indices = _select_fake(pooled, q, *rest)
    if q.numel():
        _SELECT.shape(_score_inputs(pooled, q, *rest[:-1]))
        scores = _scores_in_torch(q, pooled, *rest[:-1])
        indices.copy_(shipped("qsa.reference").selected(scores, *rest[-2:]))
    return indices


_LOOKUPS = "Tensor table, Tensor requests, Tensor lengths"
_pool = define(
    f"pool_keys_(Tensor(a!) pooled, Tensor raw, Tensor weight, Tensor cos_sin, {_LOOKUPS}, "
    "float eps) -> ()",
    cuda=_pool_on_gpu,
    cpu=_pool_on_cpu,
    fake=_pool_fake,
)
_score = define(
    f"block_scores(Tensor pooled, Tensor q, {_LOOKUPS}) -> Tensor",
    cuda=lambda *tensors: _SCORE(tensors)[0] if tensors[1].numel() else _score_fake(*tensors),
    cpu=_score_on_cpu,
    fake=_score_fake,
)
_select = define(
    f"select_tokens(Tensor pooled, Tensor q, {_LOOKUPS}, int k) -> Tensor",
    cuda=lambda *args: _SELECT(args[:-1], args[-1])[0] if args[1].numel() else _select_fake(*args),
    cpu=_select_on_cpu,
    fake=_select_fake,
)


def pool_keys_(
    pooled: Tensor,
    raw: Tensor,
    weight: Tensor,
    cos_sin: Tensor,
    table: Tensor,
    requests: Tensor,
    lengths: Tensor,
    eps: float = 1e-6,
) -> None:
    """Writes into `pooled` the key of each block of four tokens that a row ends."""
    tensors = (pooled, raw, weight, cos_sin, table, requests, lengths)
    _pool(*detached("pool_keys_", **dict(zip(_POOLED, tensors, strict=True))), float(eps))


def block_scores(
    q: Tensor, pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor
) -> Tensor:
    """Returns the fp32 score of each block that the table has room for, or -inf beyond a row."""
    tensors = dict(pooled=pooled, q=q, table=table, requests=requests, lengths=lengths)
    return _score(*detached("block_scores", **tensors))  # type: ignore[no-any-return]


def select_tokens(
    q: Tensor, pooled: Tensor, table: Tensor, requests: Tensor, lengths: Tensor, k: int = 512
) -> Tensor:
    """Returns lists [rows, 4k + 4] of the best k blocks' tokens and of the unfinished block's."""
    tensors = dict(pooled=pooled, q=q, table=table, requests=requests, lengths=lengths)
    return _select(*detached("select_tokens", **tensors), k)  # type: ignore[no-any-return]
