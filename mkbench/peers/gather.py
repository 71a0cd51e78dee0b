"""A lane that only reads the scattered rows that a family's kernels must read."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench.spec.buffers import Out
from mkbench.spec.checks import same_bits
from mkbench.spec.family import Lane, Named, call_with
from mkbench.spec.gpu import Gpu
from mkbench.spec.steps import Launch, Step, Unsupported
from mkbench.spec.templates import instance

Rows = tuple[Tensor, Sequence[Tensor]]
_WORD_BYTES, _WARP_WORDS, _WARPS = 16, 256, 8  # as in gather.cu


def gather_floor(rows_of: Callable[..., Rows], *, prepared: Sequence[str] = ()) -> Lane:
    """Makes a lane that reads the rows `tensor[index]`, in that order, and does nothing else.

    `rows_of(**inputs)` gives an input, and a tensor of indices for each of its axes but the last.
    `prepared` names the hot inputs that those come from.
    """

    def gather(gpu: Gpu, **inputs: Any) -> list[Step]:
        tensor, index = _checked(call_with(rows_of, inputs))
        size = tensor.element_size()
        offsets = (each * stride for each, stride in zip(index, tensor.stride(), strict=False))
        starts = torch.stack([*offsets]).sum(0) * size // _WORD_BYTES
        row_words = tensor.shape[-1] * size // _WORD_BYTES
        warps = _warps(words := len(starts) * row_words)
        args = (tensor, starts if words else None, Out("sums", (warps,), torch.int32), words)
        source, kernel = Path(__file__).with_suffix(".cu"), instance("gather_floor", row_words)
        blocks, pdl = warps // _WARPS, gpu.has_pdl
        return [Launch(str(source), kernel, blocks, 32 * _WARPS, args, pdl=pdl)]

    def reference(**inputs: Any) -> Named:
        tensor, index = _checked(call_with(rows_of, inputs))
        ints = tensor[tuple(index)].view(torch.int32).flatten()
        warps = _warps(len(ints) // 4)
        padded = torch.nn.functional.pad(ints, (0, warps * _WARP_WORDS * 4 - len(ints)))
        return dict(sums=padded.view(warps, -1).sum(1).int())

    return Lane(gather, reference=reference, check=_check, prepared=prepared)


def _check(got: Named, want: Named, inputs: Named) -> str | None:
    return same_bits(got["sums"], want["sums"])


def _warps(words: int) -> int:
    return max(1, -(-words // (_WARP_WORDS * _WARPS))) * _WARPS


def _checked(rows: Rows) -> Rows:
    tensor, index = rows
    if len(index) != tensor.dim() - 1 or not index:
        raise ValueError("rows_of must give indices for every axis of its tensor but the last")
    counts = (tensor.storage_offset(), tensor.shape[-1], *tensor.stride()[:-1])
    if tensor.stride(-1) != 1 or any(n * tensor.element_size() % _WORD_BYTES for n in counts):
        raise Unsupported(f"rows must be contiguous, and whole words of {_WORD_BYTES} bytes")
    index = [each.long().flatten() for each in torch.broadcast_tensors(*index)]
    for each, size in zip(index, tensor.shape, strict=False):
        if bool(((each < 0) | (each >= size)).any()):
            raise ValueError(f"rows_of gave an index outside an axis of {size}")
    return tensor, index
