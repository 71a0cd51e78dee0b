"""Repeats a call's launches on tensors that are like its own, with one check in place of many."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mkbench.ops.planning import ALIGNMENT
from mkbench.runtime.standalone import Runner

_C: Any = torch._C


def is_plain(tensor: object) -> bool:
    """Says whether this is an ordinary CUDA tensor, whose operations nothing is tracing."""
    on_gpu = not torch.compiler.is_compiling() and type(tensor) is Tensor and tensor.is_cuda
    return on_gpu and not (_C._len_torch_dispatch_stack() or _C._is_tracing())


class Shortcut:
    """Its guard is the one of torch's compiler. That compares each tensor's class, type, device,
    sizes, strides and need of a gradient, and notices a mode that traces."""

    def __init__(self, runner: Runner, given: Sequence[Tensor], forms: Any = None) -> None:
        sizes: dict[str, Any] = dict(dynamic_dims_sizes=None, dynamic_dims_strides=None)
        self._fits = _C._dynamo.guards.TensorGuards(*given, **sizes).check
        self._runner, self._count, self._forms = runner, len(given), forms

    def __call__(self, given: list[Tensor], late: float = 0) -> list[Tensor] | None:
        """Returns the outputs, or None if the tensors are not alike."""
        if len(given) != self._count or not self._fits(*given):
            return None
        if math.gcd(*map(Tensor.data_ptr, given)) % ALIGNMENT:
            return None
        return self._runner(given, late, False, self._forms)
