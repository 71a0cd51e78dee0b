"""Gets GGUF's blocks back from their chunks, for a checkpoint and for the CPU.

Packing only moves, repeats and flips bits. So one function undoes it for every format, once it has
watched where each bit goes.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from mkbench.formats.gguf_blocks import FORMATS

from .weights import STRIP_ROWS, TILE_K, chunks


def unpack(packed: Tensor, name: str, rows: int, k: int) -> Tensor:
    """Turn chunks [experts, k tiles, strips, bytes] into blocks [experts, rows, blocks, bytes]."""
    format = FORMATS[name]
    flips, places = (each.to(packed.device) for each in _moves(name))
    tiles = max(1, format.block // TILE_K)
    units = packed.unflatten(1, (-1, tiles)).permute(0, 3, 1, 2, 4).flatten(3) ^ flips
    stored = torch.zeros_like(units[..., :1]).repeat(1, 1, 1, len(places))
    for bit, place in enumerate(places.unbind(1)):
        stored |= (units.index_select(3, place // 8) >> (place % 8).to(torch.uint8) & 1) << bit
    blocks: Tensor = stored.unflatten(3, (STRIP_ROWS, -1, format.block_bytes)).transpose(2, 3)
    return blocks.flatten(3, 4).flatten(1, 2)[:, :rows, : k // format.block].contiguous()


@cache
def _moves(name: str) -> tuple[Tensor, Tensor]:
    """Find which packed bits are flipped, and where each bit of a strip's first blocks lies."""
    format = FORMATS[name]
    shape = (STRIP_ROWS, max(1, TILE_K // format.block), format.block_bytes)
    numbers = np.arange(1, 8 * np.prod(shape) + 1)

    def packed_bits(bits: np.ndarray) -> np.ndarray:
        blocks = torch.from_numpy(np.packbits(bits, bitorder="little")).view(shape)
        return np.unpackbits(chunks(blocks, None).numpy(), bitorder="little").astype(np.int64)

    # Each packing shows one binary digit of the number of every bit. Padding has the number 0.
    flips, digits = packed_bits(0 * numbers), range(len(numbers).bit_length())
    sources = sum((packed_bits(numbers >> digit & 1) ^ flips) << digit for digit in digits)
    found, places = np.unique(sources, return_index=True)
    flipped = np.packbits(flips, bitorder="little")
    return torch.from_numpy(flipped), torch.from_numpy(places[found > 0]).view(-1, 8)
