"""Repacks NVFP4 weights into the chunks that kernels/include/mkbench/nvfp4.cuh expands.

A chunk is a strip of 16 output columns by one k-block of 128. It does not depend on the tile or on
ksr, so one packing serves every launch plan.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

STRIP_COLUMNS = 16
BLOCK_K = 128
CHUNK_BYTES = 1152
FRAGMENT = (8, STRIP_COLUMNS)  # rows and columns of y from one tensor-core product
FRAGMENT_BYTES = 512  # its sums in fp32

# For each pair of a word: how far left of their place in a bf16 pair its bits are kept.
_ROTATIONS = (-6, -2, 4, 0)
_LAST_MANTISSA_ROTATION = 8
_BF16_PLACES = (6, 7, 8, 15)  # of a code's four bits
_SCALE_BIAS = 2.0**119
_SCALE_TOP = 0x70000000  # the bits above a stored scale, which are the same for every scale


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@dataclass(frozen=True)
class Problem:
    """The sizes of y[m, n] = x[m, k] @ W[n, k].T, counted in bands of 8 rows and in chunks."""

    m: int
    n: int
    k: int

    @property
    def bands(self) -> int:
        return ceil_div(self.m, 8)

    @property
    def strips(self) -> int:
        return ceil_div(self.n, STRIP_COLUMNS)

    @property
    def k_blocks(self) -> int:
        return self.k // BLOCK_K

    @property
    def weight_bytes(self) -> int:
        return self.strips * self.k_blocks * CHUNK_BYTES


def pack_chunks(codes: Tensor, scales: Tensor) -> Tensor:
    """Packs codes [n, k / 2] and scales [n, k / 16] as uint8 [ceil(n / 16), k / 128, 1152].

    A chunk holds 16 rows of weights by 128 of k, as little-endian words codes[2][32][4] and then
    scales[32]. Rows beyond n are zeros. Word codes[h][4g + t][w] has the eight codes of row 2g + h
    from k = 64 (w / 2) + 16t + 8 (w % 2) on.

    Bit b of its code 2p + i is at bit (16i + (6, 7, 8, 15)[b] + (-6, -2, 4, 0)[p]) mod 32, except
    that bit 0 of codes 6 and 7 is 8 higher. A negative scale flips the signs of its codes, and a
    scale of zero clears them.

    A scale is stored as bits 20 to 27 of the fp32 |scale| * 2^119. That of word codes[h][l][w] is
    in scales[l], from bit 4 + 16 (w / 2) + 8h on, and wraps round from bit 31 to bit 0.
    """
    n, k = codes.shape[0], codes.shape[1] * 2
    if k % BLOCK_K or scales.shape != (n, k // 16):
        raise ValueError(f"chunks need k to be a multiple of {BLOCK_K}, and a scale for each 16")
    padding = (0, 0, 0, -n % STRIP_COLUMNS)
    values = torch.nn.functional.pad(scales.float(), padding)
    if values.isnan().any():
        raise ValueError("an NVFP4 scale is NaN")
    # A stored scale has no sign and no zero, so the codes take both on.
    groups = torch.nn.functional.pad(codes, padding).unflatten(1, (-1, 8))
    groups = groups ^ ((values < 0).to(torch.uint8) * 0x88).unsqueeze(2)
    groups = groups * (values != 0).unsqueeze(2)

    strips, blocks = len(values) // STRIP_COLUMNS, k // BLOCK_K
    groups_of = (strips, 8, 2, blocks, 2, 4)  # strip, g, h, block, half of the block, t
    words = _interleave(groups.flatten(1)).view(*groups_of, 2)
    stored = _store_scales(values).view(groups_of)
    halves = stored[..., 0, :] << 4 | stored[..., 1, :] << 20
    scale_words = _as_int32(halves[:, :, 0] | _rotate_left(halves[:, :, 1], 8))
    parts = (words.permute(0, 3, 2, 1, 5, 4, 6), scale_words.permute(0, 2, 1, 3))
    return torch.cat([part.flatten(2) for part in parts], dim=2).view(torch.uint8)


def unpack_chunks(chunks: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """Gives codes and scales with the values that were packed. No scale is negative."""
    words, scale_words = chunks.contiguous().view(torch.int32).split([256, 32], dim=2)
    words = words.unflatten(2, (2, 8, 4, 2, 2)).permute(0, 3, 2, 1, 5, 4, 6).flatten(0, 2)[:n]
    codes = torch.stack([_pair_in(words, pair) for pair in range(4)], dim=-1).flatten(1)
    wide = scale_words.unflatten(2, (8, 4)).long() & 0xFFFFFFFF
    stored = torch.stack([_rotate_left(wide, -4 - 8 * each) & 0xFF for each in (0, 2, 1, 3)], -1)
    stored = stored.unflatten(-1, (2, 2)).permute(0, 2, 4, 1, 5, 3).flatten(0, 2).flatten(1)[:n]
    values = (stored << 20 | _SCALE_TOP).int().view(torch.float32) / _SCALE_BIAS
    return codes, values.to(torch.float8_e4m3fn)


def _pair_in(words: Tensor, pair: int) -> Tensor:
    byte = torch.zeros_like(words, dtype=torch.uint8, memory_format=torch.contiguous_format)
    for bit, place in enumerate(half + each for half in (0, 16) for each in _BF16_PLACES):
        is_moved = pair == 3 and bit % 4 == 0
        rotation = _LAST_MANTISSA_ROTATION if is_moved else _ROTATIONS[pair]
        byte |= ((words >> (place + rotation) % 32).to(torch.uint8) & 1) << bit
    return byte


def _rotate_left(words: Tensor, bits: int) -> Tensor:
    """32-bit words held in int64."""
    bits %= 32
    return (words << bits | words >> (32 - bits)) & 0xFFFFFFFF


def _as_int32(words: Tensor) -> Tensor:
    return (words - (words >> 31 << 32)).int()


def _interleave(codes: Tensor) -> Tensor:
    """Each four bytes of codes, to one word with their bits where the kernel looks for them."""
    byte = torch.arange(256, device=codes.device)
    both = (byte & 15) | (byte >> 4) << 16
    pair = (both & 0x00080008) << 12 | (both & 0x00070007) << 6  # as bf16, times 2^-126
    tables = [_rotate_left(pair, rotation) for rotation in _ROTATIONS]
    mantissas = pair & 0x00400040
    tables[-1] = (pair ^ mantissas) | _rotate_left(mantissas, _LAST_MANTISSA_ROTATION)
    quads = codes.reshape(-1, 4)
    words = torch.zeros(len(quads), dtype=torch.int32, device=codes.device)
    for position, table in enumerate(tables):
        words |= _as_int32(table).index_select(0, quads[:, position].int())
    return words


def _store_scales(values: Tensor) -> Tensor:
    """Bits 4 to 11 of the bf16 |scale| * 2^119, in which e4m3's subnormals are normal."""
    return (values.abs() * _SCALE_BIAS).view(torch.int32).long() >> 20 & 0xFF
