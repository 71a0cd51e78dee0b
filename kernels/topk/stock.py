"""Top-k from stock torch."""

import torch
from torch import Tensor

from mkbench import Call, Gpu, Out, Step

from .reference import beyond, valid_columns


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
