"""The dense reference, for each expert's slots."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..gguf_gemm.reference import Named, bounded, dequantiser_for


def product(
    x: Tensor,
    ids: Tensor,
    w: Tensor,
    up: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> Named:
    """A slot with no valid id gives zeros, whatever the epilogue."""
    names = ("y", "bound", "f16_bound")
    wanted = x.new_zeros((len(names), ids.numel(), w.shape[1]), dtype=torch.float64)
    for expert, slots in slots_by_expert(ids, len(w)):
        addend = None if residual is None else residual.flatten(0, 1)[slots]
        part = bounded(
            x.flatten(0, -2)[rows_of(slots, x, ids)],
            w[expert],
            None if up is None else up[expert],
            addend if bias is None else bias[expert],
            dequantiser_for(w),
        )
        wanted[:, slots] = torch.stack([part[name] for name in names])
    return dict(zip(names, wanted.unflatten(1, ids.shape), strict=True))


def slots_by_expert(ids: Tensor, experts: int) -> Iterator[tuple[int, Tensor]]:
    """Group the slots by expert, leaving out the experts that have none."""
    in_order, slots = ids.flatten().sort(stable=True)
    used, counts = in_order.unique_consecutive(return_counts=True)
    for expert, own in zip(used.tolist(), slots.split(counts.tolist()), strict=True):
        if 0 <= expert < experts:
            yield expert, own


def rows_of(slots: Tensor, x: Tensor, ids: Tensor) -> Tensor:
    """Give the slots' rows of x, which has one for each token or for each slot."""
    return slots if x.dim() == 3 else torch.div(slots, ids.shape[1], rounding_mode="floor")
