"""Comparisons for a family's check. Each returns None, or a sentence that says what is wrong."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

Tile = tuple[int, ...] | None  # one size for each dimension, to say which tiles are wrong
_TILES_NAMED = 6


def close(
    got: Tensor, want: Tensor, *, atol: float = 0.0, rtol: float = 0.0, tile: Tile = None
) -> str | None:
    """Checks that every element is within atol + rtol * |want|."""
    want = _as_tensor(want, got)
    return within(got, want, atol + rtol * _widened(want).abs(), tile=tile)


def within(got: Tensor, want: Tensor, bound: Tensor | float, *, tile: Tile = None) -> str | None:
    """Checks each element against its bound. NaN and infinity pass only where they are wanted."""
    want = _as_tensor(want, got)
    if got.shape != want.shape:
        return wrong_shape(got, want)
    wide_got, wide_want = _widened(got), _widened(want)
    error = (wide_got - wide_want).abs()
    equal = wide_got == wide_want
    if _is_whole(got) and _is_whole(want):  # float64 drops the low bits of a large integer
        error = error.maximum((got.long() - want.long()).abs())
        equal = error == 0
    right = ((error <= bound) & error.isfinite()) | equal | (wide_got.isnan() & wide_want.isnan())
    return _describe(~right, got, want, "are out of bounds", tile)


def same_bits(got: Tensor, want: Tensor, *, tile: Tile = None) -> str | None:
    """Checks that `got` is `want` rounded to got's type, bit for bit."""
    want = _as_tensor(want, got)
    if got.shape != want.shape:
        return wrong_shape(got, want)
    rounded = want.to(got.dtype)
    return _describe(other_bits(got, rounded), got, rounded, "have other bits", tile)


def other_bits(a: Tensor, b: Tensor) -> Tensor:
    """Marks the elements whose bits differ in two tensors of one shape and type."""
    return (as_bytes(a) != as_bytes(b).to(a.device)).view(*a.shape, a.element_size()).any(-1)


def differing(a: Mapping[str, Tensor], b: Mapping[str, Tensor]) -> list[str]:
    """Lists the names in `a` whose tensors have other bits in `b`."""
    return [name for name in a if not as_bytes(a[name]).equal(as_bytes(b[name]))]


def as_bytes(tensor: Tensor) -> Tensor:
    """Gives a tensor's elements, in order, as one row of bytes."""
    import torch

    flat = tensor.contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8)


def _as_tensor(want: object, beside: Tensor) -> Tensor:
    """Makes a tensor of what a reference gave, which may be a numpy array or a number."""
    import numpy as np
    import torch

    tensor = want if isinstance(want, torch.Tensor) else torch.from_numpy(np.array(want))
    return tensor.detach().to(beside.device)


def _widened(tensor: Tensor) -> Tensor:
    import torch

    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _is_whole(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def wrong_shape(got: Tensor, want: Tensor) -> str:
    return f"the output's shape is {tuple(got.shape)}, and the reference's is {tuple(want.shape)}"


def _describe(wrong: Tensor, got: Tensor, want: Tensor, fault: str, tile: Tile) -> str | None:
    if not wrong.any():
        return None
    places = wrong.nonzero()
    errors = (_widened(got) - _widened(want)).abs()[wrong]
    errors = errors.nan_to_num(nan=float("inf"), posinf=float("inf"))

    def element(place: Tensor) -> str:
        index = tuple(place.tolist())
        is_, ought = (format(t[index].item(), "d" if _is_whole(t) else ".9g") for t in (got, want))
        return f"{list(index)} (got {is_}, want {ought})"

    sentence = (
        f"{len(places)} of {wrong.numel()} elements {fault}: first at {element(places[0])}, "
        f"worst at {element(places[errors.argmax()])}"
    )
    if tile is None:
        return sentence
    held = places // places.new_tensor(tile)
    later = held[1:][(held[1:] != held[:-1]).any(1)]  # a list of every element's tile is slow
    tiles = sorted(set(map(tuple, [held[0].tolist(), *later.tolist()])))
    named = ", ".join(str(list(each)) for each in tiles[:_TILES_NAMED])
    more = f" and {len(tiles) - _TILES_NAMED} more" if len(tiles) > _TILES_NAMED else ""
    return f"{sentence}; in {' x '.join(map(str, tile))} tiles {named}{more}"
