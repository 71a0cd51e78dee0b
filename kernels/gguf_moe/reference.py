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
    y, bound = x.new_zeros((2, ids.numel(), w.shape[1]), dtype=torch.float64)
    for expert, slots in slots_by_expert(ids, len(w)):
        addend = None if residual is None else residual.flatten(0, 1)[slots]
        part = bounded(
            x.flatten(0, 1)[rows_of(slots, x, ids)],
            w[expert],
            None if up is None else up[expert],
            addend if bias is None else bias[expert],
            dequantiser_for(w),
        )
        y[slots], bound[slots] = part["y"], part["bound"]
    return dict(y=y.view(*ids.shape, -1), bound=bound.view(*ids.shape, -1))


def slots_by_expert(ids: Tensor, experts: int) -> Iterator[tuple[int, Tensor]]:
    """The experts that have any."""
    in_order, slots = ids.flatten().sort(stable=True)
    used, counts = in_order.unique_consecutive(return_counts=True)
    for expert, own in zip(used.tolist(), slots.split(counts.tolist()), strict=True):
        if 0 <= expert < experts:
            yield expert, own


def rows_of(slots: Tensor, x: Tensor, ids: Tensor) -> Tensor:
    """Of x, which has one for each token or for each slot."""
    return torch.div(slots, ids.shape[1] // x.shape[1], rounding_mode="floor")
