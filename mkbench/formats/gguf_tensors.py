"""Reads the bytes of one tensor that a .gguf file's header lists."""

from pathlib import Path

import gguf
import numpy as np
import torch
from torch import Tensor

from mkbench.formats.gguf_header import Entry
from mkbench.formats.quantised import Quantised

_PLAIN = {
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
    "I8": torch.int8,
    "I16": torch.int16,
    "I32": torch.int32,
    "I64": torch.int64,
}


def read_entry(path: Path, entry: Entry) -> Tensor | Quantised:
    """Raises ValueError or OSError."""
    if entry.type is None:
        raise ValueError(
            f"the tensor has the unknown type {entry.type_id}; try a newer gguf package"
        )
    if 0 in entry.shape:
        raise ValueError(f"the tensor is empty: {list(entry.shape)}")
    name, (block, block_bytes) = entry.type.name, gguf.GGML_QUANT_SIZES[entry.type]
    *outer, k = entry.shape or (1,)
    if k % block:
        raise ValueError(f"the tensor's rows of {k} weights are no whole {name} blocks of {block}")
    stored = torch.from_numpy(np.fromfile(path, np.uint8, entry.size, offset=entry.start))
    if len(stored) < entry.size:
        raise ValueError("it was cut short while it was being read")
    if name in _PLAIN:
        return stored.view(_PLAIN[name]).view(entry.shape)
    return Quantised(name, block, stored.view(*outer, k // block, block_bytes))
