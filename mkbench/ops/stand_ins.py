"""Finds out which inputs a lane reads as it plans. Those are its weights.

The lane is first given tensors that have no contents. Its plan then holds for any contents, and
keeps no caller's memory alive.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mkbench.runtime.nested import leaves
from mkbench.runtime.slots import share_memory

_SIZES = {"__len__", "dim", "element_size", "is_complex", "is_contiguous", "is_floating_point"}
_SIZES |= {"data_ptr", "ndimension", "nelement", "numel", "size", "storage_offset", "stride"}
_SIZES |= {"untyped_storage", "__hash__"}
# These may give a view, and else they read.
_VIEWS = {"__get__", "__getitem__", "as_strided", "chunk", "contiguous", "detach", "expand"}
_VIEWS |= {"flatten", "narrow", "permute", "reshape", "select", "split", "squeeze", "t"}
_VIEWS |= {"transpose", "unbind", "unflatten", "unsqueeze", "view", "view_as"}


class Read(BaseException):
    """The lane wants the contents of these inputs. No `except Exception` of its own stops this."""


class Watch(TorchFunctionMode):
    def __init__(self, empty: Mapping[str, Tensor], home: torch.device) -> None:
        """The `empty` tensors are on the meta device, and claim to be at `home`."""
        super().__init__()
        self._empty, self._home = empty, home

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        met = self._among((args, kwargs))
        if not met or name in _SIZES:
            return func(*args, **kwargs)
        if func == Tensor.device.__get__:
            return self._home
        if func == Tensor.is_cuda.__get__:  # type: ignore[attr-defined]
            return self._home.type == "cuda"
        if name.startswith("new_") or name.endswith("_like"):
            return func(*args, **{"device": self._home} | kwargs)
        if name in _VIEWS:
            try:
                result = func(*args, **kwargs)
            except Exception:  # such as indexing by a mask
                raise Read(*met) from None
            made = [each for _, each in leaves(result) if isinstance(each, Tensor)]
            if all(self._among(each) for each in made):
                return result
        raise Read(*met)

    def _among(self, values: Any) -> list[str]:
        found = [each for _, each in leaves(values) if isinstance(each, Tensor) and each.is_meta]
        return [k for k, own in self._empty.items() if any(share_memory(own, t) for t in found)]
