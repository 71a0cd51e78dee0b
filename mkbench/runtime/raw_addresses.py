"""Finds an address that a lane passes as a number. Buffers move, and such a number would not."""

import numbers
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mkbench.spec.pointers import parts_of

ADVICE = (
    "which would not follow its buffer; pass the tensor itself, or say it with Address(tensor), "
    "Pointers([...]), Struct(field=tensor) or TensorMap(tensor, box)"
)
_HIGH = range(1 << 40, 1 << 57)  # where mappings lie, and no size or index does


def holds_an_address(arg: Any, known: Iterable[Tensor]) -> bool:
    """Says whether a number in it is where a known tensor begins, or is any mapped address."""
    words = {word for part in parts_of(arg) for word in _words(part)}
    if not words:
        return False
    starts = (each.data_ptr() for each in known if each.numel() and not each.is_meta)
    if not words.isdisjoint(starts):
        return True
    high = [word for word in words if word in _HIGH]
    return bool(high) and any(word in span for span in _mappings() for word in high)


def _words(value: Any) -> Iterable[int]:
    if isinstance(value, numbers.Integral):
        return [int(value)]
    if isinstance(value, bytes | np.void | np.ndarray):
        data = value if isinstance(value, bytes) else value.tobytes()
        return [*np.frombuffer(data, "<u8", min(len(data) // 8, 4096)).tolist()]
    is_words = isinstance(value, Tensor) and value.dtype in (torch.int64, torch.uint64)
    if is_words and value.numel() and not value.is_meta:
        first = int(value[(0,) * value.dim()])  # of a table of pointers that the lane made
        return [first] if first in _HIGH else []
    return []


def _mappings() -> Iterator[range]:
    """Yields what the process has mapped, which includes the addresses of device memory."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        yield range(*(int(each, 16) for each in line.split()[0].split(b"-")))
