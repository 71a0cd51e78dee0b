"""Reads one tensor from a .safetensors, .gguf or .npy file. None can run code, as a pickle can."""

import math
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from mkbench.errors import unknown
from mkbench.formats.quantised import Quantised

MAX_ELEMENTS = 1 << 32


def read_tensor(path: Path, name: str | None, likely: str) -> Tensor | Quantised:
    """Read the named tensor, or else the only one or the one named `likely`. Raise ValueError."""
    try:
        if path.suffix.lower() == ".npy":
            return _from_npy(path)
        if path.suffix.lower() == ".gguf":
            return _from_gguf(path, name, likely)
        return _from_safetensors(path, name, likely)
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from error
    except SafetensorError as error:
        raise ValueError(f"it is no whole .safetensors file ({error})") from error


def _from_npy(path: Path) -> Tensor:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")  # which refuses Python objects
    except (ValueError, EOFError, OverflowError, SyntaxError) as error:
        raise ValueError(f"it is no whole .npy file of numbers ({error})") from error
    _require_size(stored.shape)
    try:
        return torch.from_numpy(np.array(stored, stored.dtype.newbyteorder("="), order="C"))
    except TypeError:
        raise ValueError(f"torch has no type for its {stored.dtype}; try .safetensors") from None


def _from_safetensors(path: Path, name: str | None, likely: str) -> Tensor:
    with safe_open(path, "pt") as file:
        name = _chosen(list(file.keys()), name, likely)
        _require_size(file.get_slice(name).get_shape())
        tensor: Tensor = file.get_tensor(name)
        return tensor.clone()  # or it would change with the file


def _from_gguf(path: Path, name: str | None, likely: str) -> Tensor | Quantised:
    from mkbench.formats.gguf_file import read_entry, read_header

    header = read_header(path.resolve())
    try:
        entry = header.tensors[_chosen(list(header.tensors), name, likely)]
    except ValueError as error:
        split = f" (this is shard {header.shard}, so `file:` may have to name another)"
        raise ValueError(f"{error}{split if header.shard else ''}") from None
    _require_size(entry.shape)
    return read_entry(path, entry)


def _chosen(names: list[str], name: str | None, likely: str) -> str:
    if name is None and len(names) != 1 and likely not in names:
        some = f", such as {names[0][:80]!r}" if names else ""
        raise ValueError(f"it holds {len(names)} tensors{some}; name one with `tensor:`")
    if name is not None and name not in names:
        raise ValueError(unknown("tensor", name, names).partition(" (valid:")[0])
    return name or (likely if likely in names else names[0])


def _require_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError("the tensor is over the limit of 2^32 elements")
