"""Exact top-k as an operator."""

import struct
from functools import cache
from typing import get_args

import torch
from torch import Tensor

from mkbench.errors import BadArgument
from mkbench.ops.library import define
from mkbench.ops.served import Served, like, shipped
from mkbench.runtime.card import card_at
from mkbench.spec.family import Named
from mkbench.spec.operands import kind_of

_INPUTS, _REFERENCE = shipped("topk.inputs"), shipped("topk.reference")
KERNEL_KS = get_args(_INPUTS.K)
_INT32_MAX = 2**31 - 1


def _inputs(scores: Tensor, lengths: Tensor | None, k: int, next_n: int, ratio: int) -> Named:
    if k < 1:
        raise ValueError(f"k must be positive, not {k}")
    if lengths is None:
        lengths = like(torch.int32, scores.shape[0] // max(next_n, 1))
    _INPUTS.sizes(scores, lengths, next_n, ratio, names=("scores", "lengths"))
    return dict(logits=scores, seq_lens=lengths, k=k, next_n=next_n, compress_ratio=ratio)


_TOP_K = Served("top_k", "topk", ("scores", "lengths"), _inputs)


@cache
def _no_limit(index: int, requests: int) -> Tensor:
    """Gives lengths that are beyond any width, from memory that no launch has to fill."""
    if requests < _INPUTS.MAX_ROWS:
        return _no_limit(index, _INPUTS.MAX_ROWS)[:requests]
    with card_at(index).entered():
        words, stream = struct.pack("<i", _INT32_MAX), torch.cuda.current_stream().cuda_stream
        return card_at(index).memory.holding(words * requests, stream).view(torch.int32)


def _on_gpu(scores: Tensor, lengths: Tensor | None, k: int, next_n: int, ratio: int) -> Tensor:
    fits = scores.dim() == 2 and 0 < scores.shape[0] <= _INPUTS.MAX_ROWS and scores.shape[1]
    if not (fits and k in KERNEL_KS and next_n > 0):
        return _in_torch(scores, lengths, k, next_n, ratio)
    if lengths is None:
        lengths = _no_limit(scores.get_device(), scores.shape[0] // next_n)
    return _TOP_K((scores, lengths), k, next_n, ratio)[0]  # type: ignore[no-any-return]


def _in_torch(scores: Tensor, lengths: Tensor | None, k: int, next_n: int, ratio: int) -> Tensor:
    indices, (rows, width) = _fake(scores, lengths, k, next_n, ratio), scores.shape
    if lengths is None:
        lengths = indices.new_full((rows // next_n,), _INT32_MAX)
    valid = _REFERENCE.valid_columns(lengths, next_n, ratio, width)
    return indices.copy_(_REFERENCE.winners(scores, valid, k)) if rows else indices


def _fake(scores: Tensor, lengths: Tensor | None, k: int, next_n: int, ratio: int) -> Tensor:
    _TOP_K.checked((scores, lengths), k, next_n, ratio)
    return scores.new_empty(scores.shape[0], k, dtype=torch.int32)


_top_k = define(
    "top_k(Tensor scores, Tensor? lengths, int k, int next_n, int compress_ratio) -> Tensor",
    cuda=_on_gpu,
    cpu=_in_torch,
    fake=_fake,
)


def top_k(
    scores: Tensor,
    k: int,
    lengths: Tensor | None = None,
    *,
    next_n: int = 1,
    compress_ratio: int = 1,
) -> Tensor:
    """Returns the int32 indices [..., k] of each row's k largest scores, in any order.

    Only a row's first `lengths` columns count. One with at most k lists them, and then -1.
    """
    if not isinstance(scores, Tensor) or not scores.dim():
        raise BadArgument(f"top_k: scores must be a tensor [..., width], not {kind_of(scores)}")
    if lengths is not None:
        if not isinstance(lengths, Tensor):
            raise BadArgument(f"top_k: lengths must be a tensor, not {kind_of(lengths)}")
        if lengths.dtype == torch.int64:
            lengths = lengths.clamp(0, _INT32_MAX).int()
        if lengths.dim() != 1 and lengths.shape == scores.shape[:-1]:
            lengths = lengths.flatten()
    if scores.dim() == 2:
        return _top_k(scores, lengths, k, next_n, compress_ratio)  # type: ignore[no-any-return]
    rows = scores[None].flatten(0, -2)
    indices: Tensor = _top_k(rows, lengths, k, next_n, compress_ratio)
    return indices.view(*scores.shape[:-1], k)
