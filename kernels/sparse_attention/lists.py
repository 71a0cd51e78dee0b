"""Lists of tokens: [rows, selection + 1] positions, padded with -1, and last their count."""

from collections.abc import Callable

import torch
from torch import Tensor

from .paging import BLOCK_TOKENS, INT32, in_turn

TILE_TOKENS = 32


def listed(indices: Tensor) -> Tensor:
    """Gives the positions, with -1 at and beyond the count."""
    places = torch.arange(indices.shape[1] - 1, device=indices.device)
    return indices[:, :-1].where(places < indices[:, -1:], -1).clamp(min=-1)


def of_blocks(blocks: Tensor, lengths: Tensor) -> Tensor:
    """Lists the tokens of these blocks in rising order, and then those of the unfinished block."""
    lengths, chosen = lengths.clamp(min=0).long()[:, None], (blocks >= 0).sum(1, keepdim=True)
    rising = blocks.long().where(blocks >= 0, INT32.max).sort().values
    with_last = torch.cat([rising, chosen], 1).scatter(1, chosen, lengths // BLOCK_TOKENS)
    offsets = torch.arange(BLOCK_TOKENS, device=blocks.device)
    indices = (with_last[:, :, None] * BLOCK_TOKENS + offsets).flatten(1)
    indices[:, -1:] = chosen * BLOCK_TOKENS + lengths % BLOCK_TOKENS
    return torch.cat([listed(indices), indices[:, -1:]], 1).int()


def drawn(lengths: Tensor, selection: int) -> Tensor:
    """Lists random blocks of rows that are so long, cut or padded to the selection."""
    k, whole = selection // BLOCK_TOKENS, lengths[:, None] // BLOCK_TOKENS
    luck = torch.rand(len(lengths), max(k, int(whole.max())))
    blocks = luck.masked_fill(torch.arange(luck.shape[1]) >= whole, -1).topk(k).indices
    indices = of_blocks(blocks.where(blocks < whole, -1), lengths)
    return torch.cat([indices[:, :selection], indices[:, -1:].clamp(max=selection)], 1)


def _changed(indices: Tensor, where: Tensor, value: Tensor | int) -> Tensor:
    tokens = torch.where(where, value, indices[:, :-1])
    return torch.cat([tokens, indices[:, -1:]], 1).int()


def _places(indices: Tensor) -> Tensor:
    return torch.arange(indices.shape[1] - 1)


def _out_of_range(indices: Tensor) -> Tensor:
    odd = in_turn(indices.shape[1] - 1, -2, INT32.min, INT32.max, 1 << 30, -1)
    return _changed(indices, _places(indices) % 3 == 0, odd)


def _with_counts(indices: Tensor, *counts: int) -> Tensor:
    return torch.cat([indices[:, :-1], in_turn(len(indices), *counts)[:, None]], 1)


# Each makes a right list into one that is harder.
SPOILED: dict[str, Callable[[Tensor], Tensor]] = {
    "-1 within a list": lambda i: _changed(i, torch.rand(i[:, :-1].shape) < 0.3, -1),
    "whole tiles of -1": lambda i: _changed(i, (_places(i) // TILE_TOKENS) % 11 != 5, -1),
    "repeated tokens": lambda i: _changed(i, _places(i) % 2 == 0, i[:, :1]),
    "tokens out of range": _out_of_range,
    "tokens beyond the count": lambda i: _with_counts(i, 37, INT32.max, 0, -1, i.shape[1] // 2),
}
