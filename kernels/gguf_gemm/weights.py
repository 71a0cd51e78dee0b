"""Packs GGUF blocks into the chunks of formats.cuh.

No weight is dequantised. The bits are moved, and a block's d is repeated in both of its chunks.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from mkbench import once_per_input
from mkbench.formats.gguf_blocks import FORMATS, Format, Name, Parts, format_of, iq2_s_grid

TILE_K, PIECE, STRIP_ROWS = 128, 32, 16
_BATCH_BYTES = 1 << 26  # of blocks, which take several times that while they are packed


@once_per_input
def chunks(w: Tensor, up: Tensor | None) -> Tensor:
    """Pack blocks [experts, n, ...] or [n, ...] as uint8 [experts, k tiles, strips, bytes].

    The rows of w and of up alternate. A chunk is a strip of 16 rows by a k tile of 128, padded with
    zeros, in which lane 4g + t has the 32 weights from k = 32t on of rows 2g and 2g + 1. It holds
    their codes as words[word][lane][row], their scales[lane][row], and for blocks of 256 what each
    row's block shares. formats.cuh of the family has each format's fields.
    """
    rows = w if up is None else torch.stack([w, up], -3).flatten(-4, -3)
    rows = rows.reshape(-1, *rows.shape[-3:])
    batches = rows.split(max(1, _BATCH_BYTES // rows[0].numel()))
    return torch.cat([_chunks(batch, format_of(w)) for batch in batches])


@cache
def chunk_bytes(name: str) -> int:
    format = FORMATS[name]
    return _chunks(torch.zeros(1, 1, 1, format.block_bytes, dtype=torch.uint8), format).shape[-1]


@once_per_input
def grid_for(w: Tensor) -> Tensor | None:
    """Return IQ2_S's grid, with a nibble for each weight that ranks its magnitude."""
    if format_of(w).name != "IQ2_S":
        return None
    ranks = iq2_s_grid().unique(return_inverse=True)[1]
    return _joined(ranks.to(w.device, torch.uint8), 4)


def _chunks(blocks: Tensor, format: Format) -> Tensor:
    experts, rows, count, _ = blocks.shape
    per_k_tile = max(1, TILE_K // format.block)
    blocks = pad(blocks, (0, 0, 0, -count % per_k_tile, 0, -rows % STRIP_ROWS))
    k_tiles = blocks.shape[2] * format.block // TILE_K
    words, scales, shared = _packed(format.name, format.parts(blocks))

    def by_lane(values: Tensor, each: int, lanes: int = 4) -> Tensor:
        """Reorder (strip, g, row, k tile, t, unit) to (k tile, strip, unit, g, t, row)."""
        values = values.reshape(
            experts, blocks.shape[1] // STRIP_ROWS, 8, 2, k_tiles, lanes, -1, each
        )
        return values.permute(0, 4, 1, 6, 2, 5, 3, 7).flatten(3)

    planes = [by_lane(words, 4), by_lane(scales, scales.shape[-1])]
    if shared is not None:
        repeated = shared.repeat_interleave(format.block // TILE_K, -2)
        planes.append(by_lane(repeated, shared.shape[-1], lanes=1))
    return torch.cat(planes, -1)


def _bytes(values: Tensor) -> Tensor:
    return values.contiguous().view(torch.uint8)


def _each_piece(values: Tensor | None, count: int) -> Tensor:
    assert values is not None
    return values.reshape(-1, count)


def _joined(fields: Tensor, bits: int) -> Tensor:
    """Join fields of so many bits into bytes, the first one lowest."""
    joined = fields[..., :: 8 // bits].clone()
    for i in range(1, 8 // bits):
        joined |= fields[..., i :: 8 // bits] << bits * i
    return joined


def _end_to_end(codes: Tensor, bits: int) -> Tensor:
    """Put the even weights' codes in the low halves of the words, and the odd ones' above."""
    pairs = codes.reshape(-1, PIECE // 2, 2)
    halves = pairs.new_zeros((len(pairs), bits, 2), dtype=torch.int16)
    for i in range(PIECE // 2):
        word, start = divmod(i * bits, 16)
        halves[:, word] |= pairs[:, i].short() << start
        if start + bits > 16:
            halves[:, word + 1] |= pairs[:, i] >> 16 - start
    return _bytes(halves)


def _packed(name: Name, parts: Parts) -> tuple[Tensor, Tensor, Tensor | None]:
    """Give the bytes of each piece's words, of its scales, and of what each block shares."""
    codes, d = parts.codes, _bytes(parts.d)
    match name:
        case "Q8_0":
            return codes ^ 128, d, None
        case "Q4_0" | "Q5_0":
            return _end_to_end(codes, int(name[1])), d, None
        case "Q4_K" | "Q5_K":
            assert parts.dmin is not None
            scales = torch.cat([_each_piece(parts.scales, 1), _each_piece(parts.mins, 1)], -1)
            return _end_to_end(codes, int(name[1])), scales, torch.cat([d, _bytes(parts.dmin)], -1)
        case "Q6_K":
            return _end_to_end(codes, 6), _each_piece(parts.scales, 2) ^ 128, d
        case "IQ4_XS":
            return _joined(codes, 4), _each_piece(parts.scales, 1) + (128 - 32), d
        case "MXFP4":
            octets = codes.reshape(-1, 8)
            signs = octets[:, [4, 0, 5, 1, 6, 2, 7, 3]] & 8
            return _joined(octets & 7 | signs, 4), d, None
        case "IQ2_S":
            low, top = _bytes(codes).view(-1, 4, 2).unbind(-1)
            signs = _each_piece(parts.signs, PIECE).view(-1, 4, 8).mT.flatten(1)
            scales = torch.cat([_joined(_each_piece(parts.scales, 2), 4), _joined(top, 2)], -1)
            return torch.cat([low, _joined(signs, 1)], -1), scales, d
