"""Reads the NVFP4 weights that ModelOpt and compressed-tensors store as three tensors.

                      codes           scales          global scale
  ModelOpt            weight          weight_scale    weight_scale_2, which multiplies
  compressed-tensors  weight_packed   weight_scale    weight_global_scale, which divides

Both pack the low nibble first, and keep their e4m3 scales in plain row-major order.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mkbench.formats.blocked import NAN_BITS
from mkbench.formats.nvfp4 import GROUP, Nvfp4, dequantise
from mkbench.spec.operands import kind_of

SCALES, MULTIPLIER, DIVISOR = "weight_scale", "weight_scale_2", "weight_global_scale"
_FP8_BLOCK_SCALES = "weight_scale_inv"
_MX_GROUP = 32


def scale_names(tensor: str) -> dict[str, str]:
    """Give the name that each kind of scale would have beside a tensor of weights."""
    stem = tensor.removesuffix("_packed")
    # ModelOpt names stacked experts `down_proj`, and their scales `down_proj_weight_scale`.
    prefix = stem.removesuffix("weight") if stem.endswith("weight") else f"{stem}_"
    return {kind: prefix + kind for kind in (SCALES, MULTIPLIER, DIVISOR, _FP8_BLOCK_SCALES)}


@dataclass(frozen=True, eq=False)
class Nvfp4Weights:
    """One matrix, or a stack of experts' matrices. A weight is its code x its scale x alpha."""

    codes: Tensor  # uint8 [..., n, k / 2]
    scales: Tensor  # float8_e4m3fn [..., n, k / 16]
    alphas: Tensor  # fp32 [...]

    def __str__(self) -> str:
        *outer, half_k = self.codes.shape
        return f"NVFP4 {[*outer, 2 * half_k]}"

    def to(self, device: torch.device) -> "Nvfp4Weights":
        tensors = (self.codes, self.scales, self.alphas)
        return Nvfp4Weights(*(each.to(device, copy=True) for each in tensors))

    def matrix(self) -> Nvfp4:
        if self.codes.dim() != 2:
            raise ValueError(f"the data is {self}, a stack of experts; choose one with `expert:`")
        return Nvfp4(self.codes, self.scales, self.alphas.item())

    def dequantised(self) -> Tensor:
        return dequantise(self.codes, self.scales, torch.float32) * self.alphas[..., None, None]


@dataclass(frozen=True, eq=False)
class Scaled:
    """A quantised tensor as it is stored, with the scales that were found beside it."""

    tensor: Tensor
    scales: dict[str, Tensor]  # by their kind, such as weight_scale

    def expert(self, index: int) -> "Scaled":
        """Take one of a stack, with its part of each scale that the experts do not share."""

        def part(scale: Tensor) -> Tensor:
            is_stacked = scale.dim() and len(scale) == len(self.tensor)
            return scale[index].clone() if is_stacked else scale

        return Scaled(part(self.tensor), {kind: part(each) for kind, each in self.scales.items()})

    def as_nvfp4(self) -> Nvfp4Weights:
        """Raise ValueError if these are weights in another format, or are damaged."""
        codes, scales = self.tensor, self.scales.get(SCALES)
        if scales is None:
            raise ValueError(f"it has no {SCALES} beside it; for a sharded model, name its folder")
        if codes.dtype != torch.uint8 or codes.dim() not in (2, 3):
            raise ValueError(f"the data is quantised to {kind_of(codes)}, which is not NVFP4")
        if _has_groups(codes.mT, scales, GROUP, transposed=True):  # as Llama 4's experts are
            codes, scales = codes.mT.contiguous(), scales.mT.contiguous()
        if not _has_groups(codes, scales, GROUP) or scales.dtype != torch.float8_e4m3fn:
            found = f"the data is {kind_of(codes)} with a {SCALES} of {kind_of(scales)}"
            other = ", which is MXFP4" if _has_groups(codes, scales, _MX_GROUP) else ""
            raise ValueError(f"{found}{other}; NVFP4 has an e4m3 scale for each {GROUP} weights")
        if (scales.view(torch.uint8) & NAN_BITS == NAN_BITS).any():
            raise ValueError(f"its {SCALES} holds NaN")
        return Nvfp4Weights(codes, scales, self._alphas(codes.shape[:-2]))

    def _alphas(self, experts: torch.Size) -> Tensor:
        kinds = [kind for kind in (MULTIPLIER, DIVISOR) if kind in self.scales]
        if len(kinds) != 1:
            raise ValueError(
                f"it needs either a {MULTIPLIER} or a {DIVISOR} beside it, and has "
                + ("both" if kinds else "neither; for a sharded model, name its folder")
            )
        stored = self.scales[kinds[0]].float().flatten()
        alphas = stored if kinds == [MULTIPLIER] else stored.reciprocal()
        if not (alphas.isfinite() & (alphas > 0)).all():
            raise ValueError(f"its {kinds[0]} must be positive and finite")
        if len(alphas.unique()) == 1:
            return alphas[0].expand(experts)
        if alphas.shape != experts:
            raise ValueError(f"its {kinds[0]} has {len(alphas)} values, and not one for a matrix")
        return alphas


def _has_groups(codes: Tensor, scales: Tensor, group: int, *, transposed: bool = False) -> bool:
    if scales.dim() != codes.dim():
        return False
    *outer, groups = (scales.mT if transposed else scales).shape
    return codes.shape == (*outer, groups * group // 2)
