"""Holds a tensor in any of GGUF's block formats, and imports the gguf package only on use."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Quantised:
    type: str  # GGUF's name for it, such as Q5_K
    block: int  # weights in a block
    blocks: Tensor  # uint8 [..., blocks, bytes]

    @staticmethod
    def recognised(value: object) -> "Quantised | None":
        """Wrap bare bytes if they have the shape of a format in `gguf_blocks`."""
        if not isinstance(value, Tensor) or value.dtype != torch.uint8 or value.dim() < 2:
            return None
        from mkbench.formats.gguf_blocks import format_of

        try:
            format = format_of(value)
        except ValueError:
            return None
        return Quantised(format.name, format.block, value)

    @property
    def shape(self) -> tuple[int, ...]:
        """Give the shape in weights, not in blocks."""
        *outer, blocks, _ = self.blocks.shape
        return (*outer, blocks * self.block)

    def __str__(self) -> str:
        return f"{self.type} {list(self.shape)}"

    def dequantised(self) -> Tensor:
        """Return the fp32 values of blocks that are on the CPU, or raise ValueError."""
        import gguf

        stored = self.blocks.flatten(-2).numpy()
        try:
            with np.errstate(all="ignore"):  # a scale may be infinite
                values = gguf.dequantize(stored, gguf.GGMLQuantizationType[self.type])
        except NotImplementedError:
            raise ValueError(f"the gguf package cannot dequantise {self.type}") from None
        except MemoryError:
            raise ValueError(f"there is too little memory to dequantise {self}") from None
        return torch.from_numpy(values)
