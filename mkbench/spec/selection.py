"""The check for an output that selects the largest scores, where ties leave many right answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mkbench.spec.checks import wrong_shape

if TYPE_CHECKING:
    from torch import Tensor

NONE = -1  # fills the places that a short row has no index for


def same_top_k(
    got: Tensor, want: Tensor, scores: Tensor, *, lengths: Tensor | None = None
) -> str | None:
    """Checks that `got` selects the same values from each row of `scores` as `want`, in any order.

    got, want: indices [..., k] into the last axis of scores [..., width]; `got` has -1 exactly
    where `want` has. lengths [...]: how many of a row's columns are valid, by default all.
    There is no tolerance, but -0 ties with 0, and every NaN with every other.
    """
    import torch

    if got.shape != want.shape:
        return wrong_shape(got, want)
    if got.is_floating_point() or got.is_complex() or got.dtype == torch.bool:
        return f"indices must be integers, not {got.dtype}"
    if not want.dim() or not scores.dim() or want.shape[:-1] != scores.shape[:-1]:
        raise ValueError(f"indices {tuple(want.shape)} do not fit scores {tuple(scores.shape)}")
    if not want.numel():
        return None
    width, on = scores.shape[-1], scores.device
    got, want = (each.to(on).long().reshape(-1, each.shape[-1]) for each in (got, want))
    valid = torch.tensor(width) if lengths is None else lengths.clamp(max=width)
    valid = valid.to(on).expand(scores.shape[:-1]).reshape(-1)
    return next(_faults(got, want, scores.detach().reshape(len(got), width), valid), None)


def _faults(got: Tensor, want: Tensor, scores: Tensor, valid: Tensor) -> Iterator[str]:
    """Yields what is wrong. Only the first counts, since each step relies on those before it."""
    padding = want == NONE
    if found := _first(padding & (got != NONE)):
        rows, at = found
        yield f"{rows} lack their padding: {list(at)} is {int(got[at])}, and must be {NONE}"
    if found := _first(~padding & ((got < 0) | (got >= valid[:, None]))):
        rows, at = found
        limit = f"that row has {int(valid[at[0]])} valid columns"
        yield f"{rows} have an index out of range: {list(at)} is {int(got[at])}, and {limit}"
    ordered = got.sort().values
    if found := _first((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NONE)):
        rows, at = found
        yield f"{rows} repeat an index: row {at[0]} has {int(ordered[at])} more than once"
    if padding.all():
        return
    (taken, columns), (wanted, _) = _ranked(scores, got), _ranked(scores, want)
    if found := _first((taken != wanted) & ~(taken.isnan() & wanted.isnan())):
        rows, at = found
        has = f"{taken[at].item()!r} (column {int(columns[at])})"
        where = f"at rank {at[1] + 1}, row {at[0]} has {has}"
        yield f"{rows} select other values: {where}, and the reference has {wanted[at].item()!r}"


def _first(wrong: Tensor) -> tuple[str, tuple[int, int]] | None:
    """Counts the rows that have a wrong place, and finds the first such place."""
    if not (rows := int(wrong.any(dim=1).sum())):
        return None
    row, place = wrong.nonzero()[0].tolist()
    return f"{rows} of {len(wrong)} rows", (row, place)


def _ranked(scores: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Sorts the selected values and their columns, with the largest first and padding last."""
    import torch

    rows = torch.arange(len(scores), device=scores.device)[:, None]
    values = scores[rows, indices.clamp(min=0)]
    if values.is_floating_point():  # a sort by bits would put a negative NaN last
        values, least = values.double(), -torch.inf
        values = values.masked_fill(values.isnan(), torch.nan)
    else:
        values, least = values.long(), torch.iinfo(torch.int64).min
    values, order = values.masked_fill(indices == NONE, least).sort(descending=True)
    return values, indices.gather(1, order)
