"""A module that holds its weights packed for a kernel, and saves them as a checkpoint has them."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from mkbench.errors import BadArgument
from mkbench.ops.served import SHORTCUTS
from mkbench.ops.shortcut import Shortcut
from mkbench.runtime.standalone import Runner
from mkbench.spec.operands import kind_of, sizes_of

_FLOATS = (torch.bfloat16, torch.float32, torch.float16, torch.float64)


class Packed(nn.Module):
    """The packing is private to the kernels and may change, so it is never in a `state_dict`."""

    chunks: Tensor
    bias: nn.Parameter | None
    alpha = 1.0  # the scale of all weights, in a format that has one

    def __init__(self, in_features: int, out_features: int, format: str) -> None:
        super().__init__()
        self.in_features, self.out_features, self.format = in_features, out_features, format
        self.register_buffer("chunks", None, persistent=False)
        self.register_parameter("bias", None)

    def stored(self) -> dict[str, Tensor]:
        """Unpacks the weights into the tensors of a checkpoint."""
        raise NotImplementedError

    def _stored_forms(self) -> dict[str, tuple[torch.dtype, tuple[int, ...]]]:
        raise NotImplementedError

    def _pack(self, **stored: Tensor) -> dict[str, Any]:
        """Gives the buffers and the plain attributes that hold these weights."""
        raise NotImplementedError

    def _hold(self, stored: dict[str, Tensor], in_place: bool = False) -> None:
        for name, value in self._pack(**stored).items():
            if in_place and isinstance(value, Tensor):
                getattr(self, name).copy_(value)
            else:
                setattr(self, name, value)

    def _take_bias(
        self, bias: Tensor | None, *sizes: int, dtype: torch.dtype | None = None
    ) -> None:
        if bias is None:
            return
        if not (isinstance(bias, Tensor) and bias.is_floating_point() and bias.shape == sizes):
            raise BadArgument(f"bias must be floats {list(sizes)}, not {kind_of(bias)}")
        own = bias.detach().to(self.chunks.device, dtype, copy=True)
        self.bias = nn.Parameter(own, requires_grad=False)

    def _again(self, *inputs: Tensor) -> Tensor | None:
        """Repeats the layer's last launches, if these inputs are like those."""
        if is_compiling() or not (shortcut := SHORTCUTS.get(id(self))):
            return None
        outputs = shortcut([*inputs, *self._operands()], self.alpha)
        return outputs[0] if outputs else None

    def _operands(self) -> list[Tensor]:
        """Lists what the kernels take of the layer. Module's own lookup would take microseconds."""
        held: Any = [self._buffers["chunks"]]
        if (grid := self._buffers["grid"]) is not None:
            held.append(grid)
        return held if (bias := self._parameters["bias"]) is None else [*held, bias]

    def _note_call(self, runner: Runner | None, y: Tensor, *inputs: Tensor) -> None:
        """Keeps a shortcut to the runner, if there is one that makes y of these very inputs."""
        given = [*inputs, *self._operands()]
        if runner and all(each.is_contiguous() and not each.requires_grad for each in given):
            if id(self) not in SHORTCUTS:
                weakref.finalize(self, SHORTCUTS.pop, id(self), None)
            SHORTCUTS[id(self)] = Shortcut(runner, given, [(tuple(y.shape), y.stride(), y.dtype)])

    def _require_activations(self, x: Tensor) -> None:
        floats = isinstance(x, Tensor) and x.dtype in _FLOATS
        if not (floats and x.ndim and x.shape[-1] == self.in_features):
            raise BadArgument(f"x must be floats [..., {self.in_features}], not {kind_of(x)}")

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        if self.chunks.is_meta:
            forms = self._stored_forms().items()
            stored = {name: self.chunks.new_empty(at, dtype=dtype) for name, (dtype, at) in forms}
        else:
            stored = self.stored()
        destination.update({prefix + name: each for name, each in stored.items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = {name: prefix + name for name in self._stored_forms()}
        found = {name: state_dict[key] for name, key in keys.items() if key in state_dict}
        missing_keys += [key for name, key in keys.items() if name not in found]
        try:
            if found:
                self._load(found, local_metadata.get("assign_to_params_buffers", False))
        except ValueError as error:
            error_msgs.append(f"{prefix}weight cannot be loaded as {self.format}: {error}")
        others = {key: each for key, each in state_dict.items() if key not in keys.values()}
        found_wrong = (missing_keys, unexpected_keys, error_msgs)
        super()._load_from_state_dict(others, prefix, local_metadata, strict, *found_wrong)

    def _load(self, found: dict[str, Tensor], assign: bool) -> None:
        """It writes in place, as torch does, unless it is asked to `assign`."""
        for name, (dtype, sizes) in self._stored_forms().items():
            if name not in found:
                raise ValueError(f"it has no {name} beside it")
            sizes_of(name, found[name] if sizes else found[name].squeeze(), dtype, *sizes)
        if not assign and self.chunks.is_meta:
            raise ValueError("the layer is on the meta device, so pass assign=True")
        device = found["weight"].device if assign else self.chunks.device
        with torch.no_grad():
            self._hold({name: each.to(device) for name, each in found.items()}, in_place=not assign)
