"""Counts and finds the true places of a mask, piece by piece.

Torch widens a whole mask to 64 bits to sum or list it, which takes gigabytes for a KV cache.
"""

from bisect import bisect_right
from itertools import accumulate

from torch import Tensor

PIECE = 1 << 24


def count_true(mask: Tensor, piece: int = PIECE) -> int:
    return sum(_counts(mask, piece))


def first_and_middle(mask: Tensor, piece: int = PIECE) -> list[int]:
    """Finds those two of a flat mask's true places."""
    before = [0, *accumulate(_counts(mask, piece))]
    places = []
    for nth in sorted({0, before[-1] // 2}) if before[-1] else ():
        at = bisect_right(before, nth) - 1
        start = at * piece
        places.append(start + int(mask[start : start + piece].nonzero()[nth - before[at]]))
    return places


def _counts(mask: Tensor, piece: int) -> list[int]:
    return [int(each.count_nonzero()) for each in mask.flatten().split(piece)]
