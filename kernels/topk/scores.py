"""Kinds of scores: two that are like real ones, and those that break a selection's shortcuts."""

from typing import Literal, get_args

import torch
from torch import Tensor

Kind = Literal[
    "normal", "heavy", "narrow", "tied", "equal", "sparse", "infinite", "masked", "extreme", "tiny",
    "ascending", "descending", "periodic", "patchy", "nan",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
_TAIL = 1.5  # sigma of the log-normal: a score would need 7.4 sigma to overflow fp16
_FEW = 100  # in a row: below every k, so that the cut falls among the others
_PATCH = 100  # columns that share half of their variance
_PERIODS = (32, 2, 128, 1024, 4, 1000)  # strides at which a kernel may sample, and one that is not


def scores_of(kind: Kind, rows: int, n: int, dtype: torch.dtype) -> Tensor:
    """Draw [rows, n] scores, in a float type that rounds to `dtype`."""

    def few() -> Tensor:
        columns = torch.randint(n, (rows, _FEW))
        return torch.zeros(rows, n, dtype=torch.bool).scatter_(1, columns, True)

    match kind:
        case "normal":
            return torch.randn(rows, n)
        case "heavy":
            return torch.randn(rows, n).mul_(_TAIL).exp_()
        case "narrow":  # All share their leading bits, and so the first bin of a radix pass.
            return torch.rand(rows, n).mul_(0.245).add_(1)
        case "tied":  # Three quarters tie at the cut. The few greater ones may come after them all.
            return torch.rand(rows, n).mul_(4).clamp_(max=1).masked_fill_(few(), 2)
        case "equal":
            return torch.randn(rows, 1).expand(rows, n)
        case "sparse":  # A few are positive, among zeros of both signs.
            scores = torch.randn(rows, n)
            return scores.abs().where(few(), scores * 0)
        case "infinite":
            scores = torch.randn(rows, n)
            return scores.where(~few(), torch.tensor(torch.inf).copysign(scores))
        case "masked":  # The cut is at -inf, which is also what a kernel is likely to pad with.
            return torch.randn(rows, n).masked_fill_(~few(), -torch.inf)
        case "extreme":  # They are near both ends of the type, so a range or a midpoint overflows.
            signed = torch.rand(rows, n).mul_(2).sub_(1)
            return signed.abs().mul_(0.2).add_(0.8).copysign_(signed).mul_(torch.finfo(dtype).max)
        case "tiny":  # They are subnormal, so all tie where they are flushed to zero.
            return torch.rand(rows, n).mul_(2).sub_(1).mul_(torch.finfo(dtype).smallest_normal)
        case "ascending":  # Once transformers has loaded a model, linspace may keep to the CPU.
            offsets = torch.randn(rows, 1)
            return torch.linspace(-4, 4, n, device=offsets.device) + offsets
        case "descending":
            return scores_of("ascending", rows, n, dtype).neg_()
        case "periodic":  # A sample at a stride sees only the peaks, or none.
            periods = torch.tensor(_PERIODS)[torch.arange(rows) % len(_PERIODS)]
            peaks = torch.arange(n).int() % periods.int()[:, None] == 0
            return torch.rand(rows, n).add_(peaks, alpha=8)
        case "patchy":  # Neighbours are alike, so a sample of runs says less than its size implies.
            levels = torch.randn(rows, -(-n // _PATCH)).repeat_interleave(_PATCH, dim=1)
            return torch.randn(rows, n).add_(levels[:, :n])
        case "nan":  # They have both signs, which narrowing may drop, so the bits are set last.
            scores = torch.randn(rows, n).to(dtype)
            bits = scores.view(torch.int32 if dtype.itemsize == 4 else torch.int16)
            return bits.where(~few(), bits | torch.iinfo(bits.dtype).max).view(dtype)
