"""A linear layer on NVFP4 or GGUF weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from mkbench.errors import BadArgument
from mkbench.formats import checkpoints, gguf_blocks
from mkbench.formats.chunks import (
    BLOCK_K,
    CHUNK_BYTES,
    STRIP_COLUMNS,
    ceil_div,
    pack_chunks,
    unpack_chunks,
)
from mkbench.formats.nvfp4 import GROUP, dequantise, quantise
from mkbench.ops import gguf
from mkbench.ops.library import for_inference
from mkbench.ops.nvfp4 import DECODE, E4M3, finished, w4a8_fused, w4a8_gemm
from mkbench.ops.packed import Packed
from mkbench.ops.served import shipped
from mkbench.ops.shortcut import is_plain
from mkbench.runtime.standalone import Runner
from mkbench.spec.operands import kind_of, sizes_of

_MOST_WEIGHTS = shipped("w4a8.fixtures").MAX_ELEMENTS


class Linear(Packed):
    """y = x @ W.T + bias, for x [..., in_features] of any float type, which y then has too.

    `activations` says how x is rounded. That is the same for any number of rows, and on the CPU.
    """

    activations = "bf16, then e4m3 with a power-of-two scale for each row and 128 of k; y is bf16"
    _own_type, _adds_bias = torch.bfloat16, False  # of its operator

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """Makes a layer of NVFP4 zeros, for `load_state_dict` to fill. `dtype` is the bias's."""
        super().__init__(in_features, out_features, "NVFP4")
        self._padding = -in_features % BLOCK_K
        weights = (in_features + self._padding) * out_features
        if min(in_features, out_features) < 1 or weights > _MOST_WEIGHTS:
            sizes = f"{out_features} x {in_features}"
            raise BadArgument(f"a layer has from 1 to 2^30 weights, and not {sizes}")
        shape = (ceil_div(out_features, STRIP_COLUMNS), ceil_div(in_features, BLOCK_K), CHUNK_BYTES)
        self.chunks, self.alpha = torch.zeros(shape, dtype=torch.uint8, device=device), 1.0
        self._take_bias(torch.zeros(out_features, dtype=dtype) if bias else None, out_features)

    @staticmethod
    def from_float(weight: Tensor, bias: Tensor | None = None) -> "Linear":
        """Rounds weights [out_features, in_features] to the nearest NVFP4, on their own device."""
        if not (isinstance(weight, Tensor) and weight.is_floating_point() and weight.ndim == 2):
            raise BadArgument(f"weight must be floats [n, k], not {kind_of(weight)}")
        n, k = weight.shape
        layer = Linear(k, n, False, weight.device)
        if not weight.is_meta:
            try:
                codes, scales, alpha = quantise(pad(weight.detach().float(), (0, -k % GROUP)))
            except ValueError as error:
                raise BadArgument(str(error)) from None
            layer._hold(
                dict(
                    weight=codes,
                    weight_scale=scales,
                    weight_scale_2=torch.tensor(alpha, dtype=torch.float32),
                )
            )
        layer._take_bias(bias, n)
        return layer

    @staticmethod
    def from_nvfp4(
        codes: Tensor, scales: Tensor, alpha: float | Tensor = 1.0, bias: Tensor | None = None
    ) -> "Linear":
        """Takes uint8 codes [n, k / 2], e4m3 scales [n, k / 16], and the scale of them all."""
        try:
            n, half_k = sizes_of("codes", codes, torch.uint8, "n", "k / 2")
            if half_k % (GROUP // 2):
                raise ValueError(f"k must be a multiple of {GROUP}, not {2 * half_k}")
            layer = Linear(2 * half_k, n, False, codes.device)
            multiplier = torch.as_tensor(alpha, dtype=torch.float32)
            layer._load(dict(weight=codes, weight_scale=scales, weight_scale_2=multiplier), False)
        except ValueError as error:
            raise BadArgument(f"from_nvfp4: {error}") from None
        layer._take_bias(bias, n)
        return layer

    @staticmethod
    def from_checkpoint(tensors: Mapping[str, Tensor], name: str = "") -> "Linear":
        """Takes a layer of an NVFP4 checkpoint, as ModelOpt or compressed-tensors names it."""
        prefix = f"{name.removesuffix('.')}." if name else ""
        own = (key for key in (f"{prefix}weight_packed", f"{prefix}weight") if key in tensors)
        if not (key := next(own, None)):
            raise BadArgument(f"the checkpoint has no {prefix}weight or {prefix}weight_packed")
        beside = checkpoints.scale_names(key).items()
        scales = {kind: tensors[each] for kind, each in beside if each in tensors}
        try:
            matrix = checkpoints.Scaled(tensors[key], scales).as_nvfp4().matrix()
        except ValueError as error:
            raise BadArgument(f"{key}: {error}") from None
        return Linear.from_nvfp4(*matrix, tensors.get(f"{prefix}bias"))

    @staticmethod
    def from_gguf(tensor: Any, bias: Tensor | None = None, *, type: str | None = None) -> "Linear":
        """Takes a tensor of `gguf.GGUFReader`, or its bytes. The weights keep their format."""
        return GgufLinear(gguf.blocks_of(tensor, type, axes=1), bias)

    def forward(self, x: Tensor) -> Tensor:
        if (y := self._again(x)) is None:
            self._require_activations(x)
            rows = x.reshape(-1, self.in_features).to(self._own_type)
            needs_gradient = x.requires_grad and torch.is_grad_enabled()
            y = for_inference(self._multiply, rows) if needs_gradient else self._multiply(rows)
            y = y.to(x.dtype).view(*x.shape[:-1], self.out_features)
            if is_plain(x) and x.dtype is self._own_type:
                self._note_call(self._runner_for(rows), y, x)
        bias = None if self._adds_bias else self._parameters["bias"]
        return y if bias is None else y.add_(bias)

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        """Gives self(x) + residual, where the residual has the sizes of the result."""
        self._require_activations(x)
        sizes = (*x.shape[:-1], self.out_features)
        if not (isinstance(residual, Tensor) and residual.shape == sizes):
            raise BadArgument(
                f"residual must have the sizes {[*sizes]}, not be {kind_of(residual)}"
            )
        return self._fused(x, residual)

    def swiglu(self, x: Tensor) -> Tensor:
        """Gives silu(gate) * up, where the rows of the weights are a gate's and an up's in turn."""
        self._require_activations(x)
        if self.out_features % 2:
            raise BadArgument(f"SwiGLU needs an even out_features, not {self.out_features}")
        return self._fused(x, None)

    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        """Takes one launch where the GEMM has such an epilogue, and else leaves it to torch."""
        given, n = [x] if residual is None else [x, residual], self.out_features
        plain = all(each.dtype is torch.bfloat16 and not each.requires_grad for each in given)
        if not plain or self.format != "NVFP4" or self.bias is not None or n % 2:
            return finished(self(x), residual)
        rows = x.reshape(-1, self.in_features)
        rows = pad(rows, (0, self._padding)) if self._padding else rows
        added = None if residual is None else residual.reshape(-1, n)
        y: Tensor = w4a8_fused(rows, self.chunks, added, self.alpha, n)
        return y.view(*x.shape[:-1], y.shape[1])

    @property
    def weight(self) -> Tensor:
        """Dequantises the weights to fp32, anew each time. Writing to them changes nothing."""
        values = dequantise(*unpack_chunks(self.chunks, self.out_features), torch.float32)
        return values[:, : self.in_features] * self.alpha

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        weights = f"bias={self.bias is not None}, weights={self.format}"
        return f"{sizes}, {weights}, activations={self.activations!r}"

    def stored(self) -> dict[str, Tensor]:
        codes, scales = unpack_chunks(self.chunks, self.out_features)
        groups = ceil_div(self.in_features, GROUP)
        return dict(
            weight=codes[:, : groups * GROUP // 2].contiguous(),
            weight_scale=scales[:, :groups].contiguous(),
            weight_scale_2=torch.tensor(self.alpha, dtype=torch.float32, device=codes.device),
        )

    def _stored_forms(self) -> dict[str, tuple[torch.dtype, tuple[int, ...]]]:
        n, groups = self.out_features, ceil_div(self.in_features, GROUP)
        return dict(
            weight=(torch.uint8, (n, groups * GROUP // 2)),
            weight_scale=(E4M3, (n, groups)),
            weight_scale_2=(torch.float32, ()),
        )

    def _pack(self, **stored: Tensor) -> dict[str, Any]:
        if not 0 < (alpha := stored["weight_scale_2"].item()) < torch.inf:
            raise ValueError(f"the scale of all weights must be positive and finite, not {alpha}")
        more = -stored["weight_scale"].shape[1] % (BLOCK_K // GROUP)
        scales = pad(stored["weight_scale"].view(torch.uint8), (0, more)).view(E4M3)
        codes = pad(stored["weight"], (0, more * GROUP // 2))
        return dict(chunks=pack_chunks(codes, scales), alpha=alpha)

    def _multiply(self, x: Tensor) -> Tensor:
        x = pad(x, (0, self._padding)) if self._padding else x
        return w4a8_gemm(x, self.chunks, self.alpha, self.out_features)  # type: ignore[no-any-return]

    def _runner_for(self, x: Tensor) -> Runner | None:
        return DECODE.runner_for((x, self.chunks), self.out_features)

    def _operands(self) -> list[Tensor]:
        return [self._buffers["chunks"]]  # type: ignore[list-item]


class GgufLinear(Linear):
    activations = "fp32, then f16 with a power-of-two scale for each row; y is fp32"
    _own_type, _adds_bias = torch.float32, True
    grid: Tensor | None

    def __init__(self, blocks: Tensor, bias: Tensor | None = None) -> None:
        self._blocks, format = blocks.shape, gguf_blocks.format_of(blocks)
        Packed.__init__(self, blocks.shape[1] * format.block, len(blocks), format.name)
        self._layer = (self.format, self.out_features, self.in_features, False)
        gguf.require_fit(self.out_features, self.in_features)
        self.register_buffer("grid", None, persistent=False)
        self._hold(dict(weight=blocks))
        self._take_bias(bias, self.out_features, dtype=torch.float32)

    @property
    def weight(self) -> Tensor:
        return gguf_blocks.dequantise(self.stored()["weight"])

    def stored(self) -> dict[str, Tensor]:
        return dict(
            weight=gguf.unpack(self.chunks, self.format, self.out_features, self.in_features)[0]
        )

    def _stored_forms(self) -> dict[str, tuple[torch.dtype, tuple[int, ...]]]:
        return dict(weight=(torch.uint8, tuple(self._blocks)))

    def _pack(self, **stored: Tensor) -> dict[str, Any]:
        return dict(zip(("chunks", "grid"), gguf.pack(stored["weight"]), strict=True))

    def _multiply(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.float()
        return gguf.gguf_gemm(x, self.chunks, self.grid, bias, None, *self._layer)  # type: ignore[no-any-return]

    def _runner_for(self, x: Tensor) -> Runner | None:
        tensors = (x, None, self.chunks, self.grid, self.bias, None)
        return gguf.DENSE.runner_for(tensors, *self._layer)

    _operands = Packed._operands
