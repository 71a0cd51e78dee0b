"""Unpacks nine of GGUF's block formats in torch, so that it can be done on a GPU.

A stored tensor is uint8 [..., blocks, bytes], with the blocks along k. In every format a weight is
`d * scale * level - dmin * min`: d and dmin belong to its block, and scale and min to its group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import gguf
import torch
from torch import Tensor

Name = Literal["Q8_0", "Q5_0", "Q5_K", "Q6_K", "IQ4_XS", "IQ2_S", "Q4_0", "Q4_K", "MXFP4"]


class Parts(NamedTuple):
    """Holds the fields of blocks, each [..., blocks, n]. Integers are the stored bits."""

    d: Tensor  # f16, or for MXFP4 the byte of an exponent
    codes: Tensor  # for IQ2_S, a row of the grid for each 8 weights
    scales: Tensor | None = None
    dmin: Tensor | None = None  # f16
    mins: Tensor | None = None
    signs: Tensor | None = None  # 1 for a negative weight


@dataclass(frozen=True)
class Format:
    name: Name
    parts: Callable[[Tensor], Parts]
    level: Callable[[Tensor], Tensor]  # of codes
    scale: Callable[[Tensor], Tensor] = Tensor.float  # of stored scales
    d_at: int = 0  # the byte at which d starts
    d: Callable[[Tensor], Tensor] = Tensor.float  # of a stored d
    middle: int = 0  # of the codes, in a format that has mins

    @property
    def type(self) -> gguf.GGMLQuantizationType:
        return gguf.GGMLQuantizationType[self.name]

    @property
    def block(self) -> int:
        """Count the weights in a block."""
        return gguf.GGML_QUANT_SIZES[self.type][0]

    @property
    def block_bytes(self) -> int:
        return gguf.GGML_QUANT_SIZES[self.type][1]


def format_of(blocks: Tensor) -> Format:
    """Recognise one of these formats by the size of its blocks, which no two of them share."""
    for each in FORMATS.values():
        if blocks.dtype == torch.uint8 and blocks.shape[-1:] == (each.block_bytes,):
            return each
    raise ValueError(f"these are no blocks of {', '.join(FORMATS)}")


def dequantise(blocks: Tensor) -> Tensor:
    """Return the weights as fp32 [..., k], with the same bits as the gguf package gives."""
    format = format_of(blocks)
    parts = format.parts(blocks)
    scales = format.d(parts.d) * (1 if parts.scales is None else format.scale(parts.scales))
    levels = format.level(parts.codes)
    if parts.signs is not None:
        levels = levels.where(parts.signs == 0, -levels)
    weights = levels.unflatten(-1, (scales.shape[-1], -1)) * scales[..., None]
    if (offsets := offsets_of(parts)) is not None:
        weights -= offsets[..., None]
    return torch.flatten(weights, -3)


def offsets_of(parts: Parts) -> Tensor | None:
    """Return dmin * min for each group, or None if the format has no mins."""
    return None if parts.dmin is None or parts.mins is None else parts.dmin.float() * parts.mins


def dequantise_by_package(blocks: Tensor) -> Tensor:
    """Dequantise with the gguf package itself, which works on one CPU core."""
    stored = blocks.flatten(-2).cpu().numpy()
    return torch.from_numpy(gguf.dequantize(stored, format_of(blocks).type)).to(blocks.device)


@cache
def iq2_s_grid() -> Tensor:
    """Return IQ2_S's [1024, 8] magnitudes, each 8, 25 or 43. It is shared: do not change it."""
    table = gguf.quants.IQ2_S
    table.init_grid()  # type: ignore[no-untyped-call]
    return torch.tensor(table.grid, device="cpu").view(table.grid_shape)


def _fields(stored: Tensor, bits: int, run: int = 1) -> Tensor:
    """Split bytes into fields. Each run of bytes gives all its lowest fields, then the next."""
    shifts = torch.arange(0, 8, bits, dtype=torch.uint8, device=stored.device)
    runs = stored.unflatten(-1, (-1, 1, run))
    return torch.flatten(runs >> shifts[:, None] & (1 << bits) - 1, -3)


def _f16(stored: Tensor) -> Tensor:
    return stored.clone(memory_format=torch.contiguous_format).view(torch.float16)


def _q8_0(blocks: Tensor) -> Parts:
    d, codes = blocks.split([2, 32], -1)
    return Parts(_f16(d), codes)


def _q5_0(blocks: Tensor) -> Parts:
    d, high, low = blocks.split([2, 4, 16], -1)
    return Parts(_f16(d), _fields(low, 4, 16) | _fields(high, 1) << 4)


def _q4_0(blocks: Tensor) -> Parts:
    d, codes = blocks.split([2, 16], -1)
    return Parts(_f16(d), _fields(codes, 4, 16))


def _mxfp4(blocks: Tensor) -> Parts:
    exponent, codes = blocks.split([1, 16], -1)
    return Parts(exponent, _fields(codes, 4, 16))


def _q4_k(blocks: Tensor) -> Parts:
    head, codes = blocks.split([16, 128], -1)
    return _with_mins(head, _fields(codes, 4, 32))


def _q5_k(blocks: Tensor) -> Parts:
    head, high, low = blocks.split([16, 32, 128], -1)
    return _with_mins(head, _fields(low, 4, 32) | _fields(high, 1, 32) << 4)


def _with_mins(head: Tensor, codes: Tensor) -> Parts:
    d, dmin, scales, mins, nibbles = head.split([2, 2, 4, 4, 4], -1)

    def six_bits(first: Tensor, nibble: Tensor) -> Tensor:
        """Join eight 6-bit values. The last four keep their top bits above the first four."""
        return torch.cat([first & 63, nibble | first >> 6 << 4], -1)

    return Parts(
        _f16(d), codes, six_bits(scales, nibbles & 15), _f16(dmin), six_bits(mins, nibbles >> 4)
    )


def _q6_k(blocks: Tensor) -> Parts:
    low, high, scales, d = blocks.split([128, 64, 16, 2], -1)
    return Parts(_f16(d), _fields(low, 4, 64) | _fields(high, 2, 32) << 4, scales)


def _iq4_xs(blocks: Tensor) -> Parts:
    d, high, low, codes = blocks.split([2, 2, 4, 128], -1)
    return Parts(_f16(d), _fields(codes, 4, 16), _fields(low, 4) | _fields(high, 2) << 4)


def _iq2_s(blocks: Tensor) -> Parts:
    d, low, signs, high, scales = blocks.split([2, 32, 32, 8, 8], -1)
    rows = low.short() | _fields(high, 2).short() << 8
    return Parts(_f16(d), rows, _fields(scales, 4), signs=_fields(signs, 1))


def _signed(stored: Tensor) -> Tensor:
    return stored.view(torch.int8).float()


def _looked_up(levels: Sequence[int]) -> Callable[[Tensor], Tensor]:
    return lambda codes: torch.tensor(levels, device=codes.device).float()[codes.int()]


def _half_power(exponents: Tensor) -> Tensor:
    """Give half of what an E8M0 byte stands for, since GGUF doubles MXFP4's levels."""
    return ((exponents.long() + (1023 - 128)) << 52).view(torch.float64).float()


def _iq2_level(rows: Tensor) -> Tensor:
    return iq2_s_grid().to(rows.device)[rows.int()].flatten(-2)


FORMATS: dict[str, Format] = {
    each.name: each
    for each in (
        Format("Q8_0", _q8_0, _signed),
        Format("Q5_0", _q5_0, lambda codes: codes - 16.0),
        Format("Q5_K", _q5_k, Tensor.float, middle=16),
        Format("Q6_K", _q6_k, lambda codes: codes - 32.0, _signed, d_at=208),
        Format("IQ4_XS", _iq4_xs, _looked_up(gguf.quants.IQ4_NL.kvalues), lambda s: s - 32.0),
        Format("IQ2_S", _iq2_s, _iq2_level, lambda scales: (scales + 0.5) / 4),
        Format("Q4_0", _q4_0, lambda codes: codes - 8.0),
        Format("Q4_K", _q4_k, Tensor.float, middle=8),
        Format("MXFP4", _mxfp4, _looked_up(gguf.quants.MXFP4.kvalues), d=_half_power),
    )
}
