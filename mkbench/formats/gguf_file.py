"""Lists and reads the tensors of a .gguf file, which may be damaged or hostile.

The gguf package gives the tables of types. Its reader is not used: it trusts every count, gives up
on a whole file for one tensor of a newer type, and spends seconds on a vocabulary.
"""

import math
import mmap
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGUFValueType as ValueType
from torch import Tensor

from mkbench.formats.quantised import Quantised

MAX_ENTRIES = 1 << 16  # of tensors, of metadata keys, and of arrays within arrays
MAX_STRINGS = 1 << 22  # in all arrays together; they have to be walked one by one
MAX_HEADER_BYTES = 256 << 20
MAX_AXES = 4  # as in ggml

_START = struct.Struct("<4sIQQ")  # magic, version, tensors, keys
_TYPES = {each.value: each for each in gguf.GGML_QUANT_SIZES}
_NOT_SCALARS = (ValueType.STRING, ValueType.ARRAY)
_SCALARS = {each: np.dtype(each.name.lower()) for each in ValueType if each not in _NOT_SCALARS}
_PLAIN = dict(F16=torch.float16, BF16=torch.bfloat16, F32=torch.float32, F64=torch.float64)
_PLAIN |= dict(I8=torch.int8, I16=torch.int16, I32=torch.int32, I64=torch.int64)
_CUT_SHORT = "it is no whole .gguf file: it ends within"


@dataclass(frozen=True)
class Entry:
    """Holds what the header says about one tensor."""

    type_id: int
    shape: tuple[int, ...]  # in weights, and in torch's order of axes
    start: int  # in the file

    @property
    def size(self) -> int:
        """Count its bytes. A tensor of an unknown type counts as empty."""
        type = _TYPES.get(self.type_id)
        block, block_bytes = (1, 0) if type is None else gguf.GGML_QUANT_SIZES[type]
        return math.prod(self.shape) // block * block_bytes


@dataclass(frozen=True)
class Header:
    tensors: dict[str, Entry]
    shard: str | None  # such as "2 of 3", for part of a split model


@cache
def read_header(path: Path) -> Header:
    """Parse the header of the file at this resolved path once, or raise ValueError or OSError."""
    with path.open("rb") as file:
        tensors, keys = _counts(file.read(_START.size))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            parser = _Parser(data)
            metadata = parser.metadata(keys)
            entries = parser.tensors(tensors, _alignment(metadata))
    split = (metadata.get(f"split.{key}") for key in ("no", "count"))
    index, count = (int(each) if isinstance(each, np.integer) else 0 for each in split)
    return Header(entries, f"{index + 1} of {count}" if count > 1 else None)


def read_entry(path: Path, entry: Entry) -> Tensor | Quantised:
    """Read one tensor that the header lists, or raise ValueError or OSError."""
    if (type := _TYPES.get(entry.type_id)) is None:
        advice = "try a newer gguf package"
        raise ValueError(f"the tensor has the unknown type {entry.type_id}; {advice}")
    if 0 in entry.shape:
        raise ValueError(f"the tensor is empty: {list(entry.shape)}")
    name, (block, block_bytes) = type.name, gguf.GGML_QUANT_SIZES[type]
    *outer, k = entry.shape or (1,)
    if k % block:
        raise ValueError(f"the tensor's rows of {k} weights are no whole {name} blocks of {block}")
    stored = torch.from_numpy(np.fromfile(path, np.uint8, entry.size, offset=entry.start))
    if len(stored) < entry.size:
        raise ValueError("it was cut short while it was being read")
    if name in _PLAIN:
        return stored.view(_PLAIN[name]).view(entry.shape)
    return Quantised(name, block, stored.view(*outer, k // block, block_bytes))


def _counts(start: bytes) -> tuple[int, int]:
    """Check a file's first bytes, and return its numbers of tensors and of metadata keys."""
    if not b"GGUF".startswith(start[:4]):
        raise ValueError(f"it is no .gguf file: it starts with {start[:4]!r}, not b'GGUF'")
    if len(start) < _START.size:
        raise ValueError(f"{_CUT_SHORT} its header")
    _, version, tensors, keys = _START.unpack(start)
    if int.from_bytes(start[4:8], "big") in (1, 2, 3):
        raise ValueError("it is big-endian; turn it round with gguf-convert-endian")
    if version not in (2, 3):
        raise ValueError(f"it has GGUF version {version}, and only 2 and 3 can be read")
    return _at_most(tensors, MAX_ENTRIES, "tensors"), _at_most(keys, MAX_ENTRIES, "metadata keys")


def _at_most(count: int, limit: int, what: str) -> int:
    if count > limit:
        raise ValueError(f"it claims {count:,} {what}, over the limit of {limit:,}")
    return count


def _alignment(metadata: dict[str, object]) -> int:
    alignment = metadata.get("general.alignment", np.uint32(gguf.GGUF_DEFAULT_ALIGNMENT))
    if not isinstance(alignment, np.uint32) or int(alignment).bit_count() != 1:
        raise ValueError("its general.alignment is not a power of two of type uint32")
    return int(alignment)


class _Parser:
    """Walks through a header, and never beyond the file or the limits."""

    def __init__(self, data: mmap.mmap) -> None:
        self._data, self._size, self._at = data, len(data), _START.size
        self._strings = self._nested = 0

    def metadata(self, count: int) -> dict[str, object]:
        """Read the keys and their numbers. Strings and arrays are skipped, and stand as None."""
        found: dict[str, object] = {}
        for _ in range(count):
            key, kind = self._name(), self._value_type()
            if key in found:
                raise ValueError("its header has the same key twice")
            found[key] = None
            if kind == ValueType.ARRAY:
                self._skip_array()
            elif kind == ValueType.STRING:
                self._skip(*self._unpack("<Q"))
            else:
                found[key] = np.frombuffer(self._bytes(_SCALARS[kind].itemsize), _SCALARS[kind])[0]
        return found

    def tensors(self, count: int, alignment: int) -> dict[str, Entry]:
        listed: dict[str, tuple[int, ...]] = {}
        for _ in range(count):
            name, (axes,) = self._name(), self._unpack("<I")
            tensor = f"tensor {name[:80]!r}"
            if name in listed:
                raise ValueError(f"it holds {tensor} twice")
            if axes > MAX_AXES:
                raise ValueError(f"{tensor} claims {axes:,} axes, over GGUF's {MAX_AXES}")
            listed[name] = self._unpack(f"<{axes}QIQ")
        data_start, entries = self._at + -self._at % alignment, {}
        for name, (*sizes, type_id, offset) in listed.items():
            tensor = f"tensor {name[:80]!r}"
            if offset % alignment:
                raise ValueError(f"{tensor} does not start at a multiple of {alignment} bytes")
            entry = entries[name] = Entry(type_id, tuple(reversed(sizes)), data_start + offset)
            if entry.start + entry.size > self._size:
                raise ValueError(f"{_CUT_SHORT} {tensor}, or before it")
        return entries

    def _skip_array(self) -> None:
        arrays = 1  # still to be skipped; nested ones follow each other, depth first
        while arrays:
            arrays, kind, (count,) = arrays - 1, self._value_type(), self._unpack("<Q")
            if kind == ValueType.ARRAY:
                self._nested = _at_most(self._nested + count, MAX_ENTRIES, "arrays within arrays")
                arrays += count
            elif kind == ValueType.STRING:
                self._strings = _at_most(self._strings + count, MAX_STRINGS, "strings")
                for _ in range(count):
                    self._skip(struct.unpack_from("<Q", self._data, self._skip(8))[0])
            else:
                self._skip(count * _SCALARS[kind].itemsize)

    def _value_type(self) -> ValueType:
        (number,) = self._unpack("<I")
        try:
            return ValueType(number)
        except ValueError:
            raise ValueError(f"its metadata has a value of the unknown type {number}") from None

    def _name(self) -> str:
        try:
            return self._bytes(*self._unpack("<Q")).decode()
        except UnicodeDecodeError:
            raise ValueError("a name in its header is not UTF-8") from None

    def _unpack(self, format: str) -> tuple[Any, ...]:
        return struct.unpack(format, self._bytes(struct.calcsize(format)))

    def _bytes(self, size: int) -> bytes:
        return self._data[self._skip(size) : self._at]

    def _skip(self, size: int) -> int:
        """Move past so many bytes, and return where they start."""
        self._at += size
        if self._at > MAX_HEADER_BYTES:
            raise ValueError(f"its header runs over the limit of {MAX_HEADER_BYTES >> 20} MiB")
        if self._at > self._size:
            raise ValueError(f"{_CUT_SHORT} its header")
        return self._at - size
