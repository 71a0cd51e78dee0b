"""Repacks B into the chunks that loader.cuh reads. One packing serves every plan."""

import torch
from torch import Tensor

from mkbench import Unsupported, once_per_input
from mkbench.formats.chunks import pack_chunks
from mkbench.formats.nvfp4 import GROUP
from mkbench.formats.products import Operand

from .plan import TILE_KS


@once_per_input
def chunks(b: Tensor, b_scales: Tensor) -> Tensor:
    """Return uint8 [k-blocks, strips, 1152], so that the blocks of a launch read neighbours."""
    n, more = len(b), -2 * b.shape[1] % max(TILE_KS)
    plain = Operand(b, b_scales).plain_scales
    if plain.float().isnan().any():
        raise Unsupported("a scale of B is NaN, which a chunk cannot hold")
    scales = torch.nn.functional.pad(plain.view(torch.uint8), (0, more // GROUP))
    codes = _in_pairs_four_apart(torch.nn.functional.pad(b, (0, more // 2)))
    # Of a k-block, a lane takes two groups that are neighbours in A, and four apart in a chunk.
    codes, scales = (
        each.reshape(n, -1, 4, 2, size).transpose(2, 3).reshape(n, -1)
        for each, size in ((codes, GROUP // 2), (scales, 1))
    )
    return pack_chunks(codes, scales.view(plain.dtype)).transpose(0, 1).contiguous()


def _in_pairs_four_apart(codes: Tensor) -> Tensor:
    """Put each eight codes in the order 0, 4, 1, 5, 2, 6, 3, 7, in which a stored word expands."""
    first, last = codes.unflatten(1, (-1, 2, 2)).unbind(2)
    return torch.stack([first & 15 | last << 4, first >> 4 | last & 0xF0], dim=3).flatten(1)
