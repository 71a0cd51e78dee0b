"""Converts scales to and from cuBLAS's blocked layout, in 512-byte atoms of 128 rows by 4 groups.

The scale of row i and group j is at [i // 128, j // 4, i % 32, i % 128 // 32, j % 4].
"""

import torch
from torch import Tensor

ATOM_ROWS, ATOM_GROUPS = 128, 4
_ATOM = (32, 4, ATOM_GROUPS)
NAN_BITS = 0x7F  # of e4m3


def blocked_shape(rows: int, groups: int) -> tuple[int, ...]:
    return (-(-rows // ATOM_ROWS), -(-groups // ATOM_GROUPS), *_ATOM)


def to_blocked(scales: Tensor, padding_bits: int = 0) -> Tensor:
    """Block scales [..., rows, groups] of any one-byte type, and pad them to whole atoms."""
    if scales.dim() < 2 or scales.element_size() != 1:
        raise ValueError("scales to block are [..., rows, groups], of one byte each")
    *batch, rows, groups = scales.shape
    bands, columns, *_ = blocked_shape(rows, groups)
    padding = (0, -groups % ATOM_GROUPS, 0, -rows % ATOM_ROWS)
    padded = torch.nn.functional.pad(scales.view(torch.uint8), padding, value=padding_bits)
    split = padded.reshape(*batch, bands, 4, 32, columns, ATOM_GROUPS)
    return split.transpose(-4, -2).contiguous().view(scales.dtype)


def from_blocked(blocked: Tensor, rows: int, groups: int) -> Tensor:
    """Return the scales as [..., rows, groups], without their padding."""
    if blocked.shape[-5:] != (wanted := blocked_shape(rows, groups)):
        found = list(blocked.shape[-5:])
        raise ValueError(f"{rows} x {groups} scales are {list(wanted)} when blocked, not {found}")
    padded = blocked.view(torch.uint8).transpose(-4, -2).flatten(-2).flatten(-4, -2)
    return padded[..., :rows, :groups].contiguous().view(blocked.dtype)
