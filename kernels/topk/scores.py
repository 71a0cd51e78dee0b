"""Kinds of scores: two that are like real ones, and those that break a selection's shortcuts.

Each takes (rows, n, dtype), and gives [rows, n] in a float type that rounds to `dtype`.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

Kind = Literal[
    "normal", "heavy", "narrow", "tied", "equal", "sparse", "infinite", "masked", "extreme", "tiny",
    "ascending", "descending", "periodic", "patchy", "nan",
]  # fmt: skip
_TAIL = 1.5  # sigma of the log-normal: a score would need 7.4 sigma to overflow fp16
_FEW = 100  # in a row: below every k, so that the cut falls among the others
_PATCH = 100  # columns that share half of their variance
_PERIODS = (32, 2, 128, 1024, 4, 1000)  # strides at which a kernel may sample, and one that is not


def _normal(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    return torch.randn(rows, n)


def _heavy(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    return torch.randn(rows, n).mul_(_TAIL).exp_()


def _narrow(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """All share their leading bits, and so the first bin of a radix pass."""
    return torch.rand(rows, n).mul_(0.245).add_(1)


def _tied(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """Three quarters tie at the cut. The few that are greater may come after all of those."""
    return torch.rand(rows, n).mul_(4).clamp_(max=1).masked_fill_(_few(rows, n), 2)


def _equal(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    return torch.randn(rows, 1).expand(rows, n)


def _sparse(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """A few positives among zeros of both signs."""
    scores = torch.randn(rows, n)
    return scores.abs().where(_few(rows, n), scores * 0)


def _infinite(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    scores = torch.randn(rows, n)
    return scores.where(~_few(rows, n), torch.tensor(torch.inf).copysign(scores))


def _masked(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """The cut is at -inf, which is also what a kernel is likely to pad with."""
    return torch.randn(rows, n).masked_fill_(~_few(rows, n), -torch.inf)


def _extreme(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """Near both ends of the type, so that a range or a midpoint overflows."""
    signed = torch.rand(rows, n).mul_(2).sub_(1)
    return signed.abs().mul_(0.2).add_(0.8).copysign_(signed).mul_(torch.finfo(dtype).max)


def _tiny(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """Subnormal, so that all tie where they are flushed to zero."""
    return torch.rand(rows, n).mul_(2).sub_(1).mul_(torch.finfo(dtype).smallest_normal)


def _ascending(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    return torch.linspace(-4, 4, n) + torch.randn(rows, 1)


def _descending(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    return _ascending(rows, n, dtype).neg_()


def _periodic(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """A sample at a stride sees only the peaks, or none."""
    periods = torch.tensor(_PERIODS)[torch.arange(rows) % len(_PERIODS)]
    peaks = torch.arange(n).int() % periods.int()[:, None] == 0
    return torch.rand(rows, n).add_(peaks, alpha=8)


def _patchy(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """Neighbours are alike, so a sample of runs says less than its size promises."""
    levels = torch.randn(rows, -(-n // _PATCH)).repeat_interleave(_PATCH, dim=1)
    return torch.randn(rows, n).add_(levels[:, :n])


def _nan(rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """Of both signs. Narrowing a NaN may drop its sign, so the bits are set afterwards."""
    scores = torch.randn(rows, n).to(dtype)
    bits = scores.view(torch.int32 if dtype.itemsize == 4 else torch.int16)
    return bits.where(~_few(rows, n), bits | torch.iinfo(bits.dtype).max).view(dtype)


def _few(rows: int, n: int) -> Tensor:
    return torch.zeros(rows, n, dtype=torch.bool).scatter_(1, torch.randint(n, (rows, _FEW)), True)


KINDS: dict[Kind, Callable[[int, int, torch.dtype], Tensor]] = {
    "normal": _normal,
    "heavy": _heavy,
    "narrow": _narrow,
    "tied": _tied,
    "equal": _equal,
    "sparse": _sparse,
    "infinite": _infinite,
    "masked": _masked,
    "extreme": _extreme,
    "tiny": _tiny,
    "ascending": _ascending,
    "descending": _descending,
    "periodic": _periodic,
    "patchy": _patchy,
    "nan": _nan,
}
