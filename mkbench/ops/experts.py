"""The routed GEMM of a mixture of experts, on GGUF weights."""

from typing import Any

import torch
from torch import Tensor

from mkbench.errors import BadArgument
from mkbench.formats.gguf_blocks import format_of
from mkbench.ops import gguf
from mkbench.ops.library import for_inference
from mkbench.ops.linear import GgufLinear
from mkbench.ops.packed import Packed
from mkbench.ops.shortcut import is_plain
from mkbench.spec.operands import kind_of


class Experts(Packed):
    """y[..., slot, :] = x @ W[ids[..., slot]].T, with zeros for an id that is no expert's.

    x is [..., k], or [..., top, k] with a row for each slot. The ids never reach the host.
    """

    activations = GgufLinear.activations
    grid: Tensor | None

    def __init__(self, blocks: Tensor, up: Tensor | None, bias: Tensor | None) -> None:
        format = format_of(blocks)
        super().__init__(blocks.shape[2] * format.block, blocks.shape[1], format.name)
        if up is not None and (up.shape != blocks.shape or bias is not None):
            raise BadArgument(f"up must be {kind_of(blocks)} like the gate, and goes with no bias")
        self._blocks, self.experts, self.swiglu = blocks.shape, len(blocks), up is not None
        self._layer = (self.format, self.out_features, self.in_features, self.swiglu)
        gguf.require_fit(self.out_features, self.in_features, self.experts)
        self.register_buffer("grid", None, persistent=False)
        self._hold(dict(weight=blocks) | ({} if up is None else dict(up=up.to(blocks.device))))
        self._take_bias(bias, self.experts, self.out_features, dtype=torch.float32)

    @staticmethod
    def from_gguf(
        tensor: Any, bias: Tensor | None = None, *, up: Any = None, type: str | None = None
    ) -> "Experts":
        """Takes a stack of experts. With `up` that is the gate, and y is silu(gate) * up."""
        blocks = gguf.blocks_of(tensor, type, axes=2)
        return Experts(blocks, None if up is None else gguf.blocks_of(up, type, axes=2), bias)

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        if (y := self._again(x, ids)) is not None:
            return y
        self._require_activations(x)
        whole = isinstance(ids, Tensor) and ids.dtype in (torch.int32, torch.int64) and ids.ndim
        if not (whole and x.shape[:-1] in (ids.shape, ids.shape[:-1])):
            raise BadArgument(
                f"ids must be int32 or int64 [..., top], and x [..., k] or [..., top, k]; they are "
                f"{kind_of(ids)} and {kind_of(x)}"
            )
        slots = ids if ids.dtype == torch.int32 else ids.clamp(-1, self.experts).int()
        rows, slots = x[None].flatten(0, ids.ndim - 1).float(), slots[None].flatten(0, -2)
        if x.requires_grad and torch.is_grad_enabled():
            y = for_inference(self._multiply, rows, slots)
        else:
            y = self._multiply(rows, slots)
        y = y.to(x.dtype).view(*ids.shape, self.out_features)
        if is_plain(x) and (x.dtype, ids.dtype) == (torch.float32, torch.int32):
            tensors = (rows, slots, self.chunks, self.grid, self.bias, None)
            self._note_call(gguf.MOE.runner_for(tensors, *self._layer), y, x, ids)
        return y

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        kind = f"experts={self.experts}, swiglu={self.swiglu}, weights={self.format}"
        return f"{sizes}, {kind}, activations={self.activations!r}"

    def stored(self) -> dict[str, Tensor]:
        names = [*self._stored_forms()]
        rows = gguf.unpack(
            self.chunks, self.format, len(names) * self.out_features, self.in_features
        )
        return {name: rows[:, at :: len(names)].contiguous() for at, name in enumerate(names)}

    def _stored_forms(self) -> dict[str, tuple[torch.dtype, tuple[int, ...]]]:
        names = ("weight", "up")[: 1 + self.swiglu]
        return dict.fromkeys(names, (torch.uint8, tuple(self._blocks)))

    def _pack(self, **stored: Tensor) -> dict[str, Any]:
        packed = gguf.pack(stored["weight"], stored.get("up"))
        return dict(zip(("chunks", "grid"), packed, strict=True))

    def _multiply(self, x: Tensor, ids: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.float()
        return gguf.routed_gemm(x, ids, self.chunks, self.grid, bias, None, *self._layer)  # type: ignore[no-any-return]
