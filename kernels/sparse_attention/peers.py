"""The same attention from stock torch, and from FlashInfer."""

from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from mkbench import Call, Gpu, Out, Step, Unsupported
from mkbench.spec.family import call_with

from .lanes import Attention
from .lists import listed
from .plan import TILE_HEADS
from .reference import gathered, places_of


def in_torch(
    q: Tensor,
    cache: Tensor,
    indices: Tensor,
    table: Tensor,
    requests: Tensor,
    gate: Tensor | None,
    scale: float,
) -> Tensor:
    """A KV head's query heads stand for a sequence of queries, so that no key is repeated."""
    pages, tokens = places_of(cache, indices, table, requests)
    keys, values = gathered(cache, pages, tokens)
    there = pages >= 0
    mask = (there | ~there.any(1, keepdim=True))[:, None, None]  # an empty row attends to zeros
    grouped = q.unflatten(1, (cache.shape[1], -1))
    out = scaled_dot_product_attention(grouped, keys, values, mask, scale=scale).reshape(q.shape)
    return out if gate is None else (out * gate.float().sigmoid()).to(q.dtype)


def stock_torch(gpu: Gpu, **inputs: Any) -> list[Step]:
    """Gather the listed tokens, and call torch's scaled_dot_product_attention."""
    own = call_with(Attention, inputs)
    args = (own.q, own.cache, own.indices, own.table, own.requests, own.gate)
    out = Out("out", own.q.shape, own.q.dtype)
    return [Call(partial(in_torch, scale=own.scale), args, returns=out)]


def flashinfer(gpu: Gpu, indices: Tensor, **inputs: Any) -> list[Step]:
    """Call FlashInfer's qsa_sparse_paged_attention, on lists that stay within their tables."""
    try:
        attend = import_module("flashinfer.sparse").qsa_sparse_paged_attention
    except (ImportError, AttributeError):
        raise Unsupported("no FlashInfer with qsa_sparse_paged_attention is installed") from None
    own = call_with(Attention, inputs | dict(indices=indices))
    problem = own.problem
    taken = (own.q.dtype, problem.head_size, own.scale) == (torch.bfloat16, 256, 1 / 16)
    if not taken or own.gate is None or problem.heads > TILE_HEADS * problem.kv_heads:
        raise Unsupported("it takes up to 16 gated bf16 heads of 256 for each KV head")
    pages, _ = places_of(own.cache, indices, own.table, own.requests)
    if bool(((pages < 0) & (listed(indices) >= 0)).any()):
        raise Unsupported("it promises nothing for a token that has no page")

    def call(q: Tensor, cache: Tensor, gate: Tensor, out: Tensor, *lookups: Tensor) -> None:
        attend(q, *cache.transpose(1, 2).chunk(2, -1), *lookups, False, out, output_gate=gate)

    args = (own.q, own.cache, own.gate, Out("out", own.q.shape, own.q.dtype))
    return [Call(call, (*args, indices, own.table, own.requests), needs_gpu=True)]
