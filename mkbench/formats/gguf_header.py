"""Lists the tensors of a .gguf file, with the gguf package's reader held to limits.

By itself that reader trusts every count, reads past the end of a file, and gives up on a whole
file for one tensor of a newer type. It also spends seconds on a vocabulary, which we never need.
"""

import math
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGUFValueType
from numpy.typing import DTypeLike, NDArray

MAX_ENTRIES = 1 << 16  # of tensors, of metadata keys, and of arrays within arrays
MAX_STRINGS = 1 << 22  # in all arrays together; they have to be walked one by one
MAX_HEADER_BYTES = 256 << 20
MAX_AXES = 4  # as in ggml

_START = struct.Struct("<4sIQQ")  # magic, version, tensors, keys
_ARRAY = struct.Struct("<IQ")  # the items' type, their count
_LENGTH = struct.Struct("<Q")
_TYPES = {each.value: each for each in gguf.GGML_QUANT_SIZES}
_CUT_SHORT = "it is no whole .gguf file: it ends within"


@dataclass(frozen=True)
class Entry:
    type_id: int
    shape: tuple[int, ...]  # in weights, and in torch's order of axes
    start: int  # in the file

    @property
    def type(self) -> gguf.GGMLQuantizationType | None:
        return _TYPES.get(self.type_id)

    @property
    def size(self) -> int:
        """In bytes, or 0 for an unknown type."""
        block, block_bytes = (1, 0) if self.type is None else gguf.GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // block * block_bytes


@dataclass(frozen=True)
class Header:
    tensors: dict[str, Entry]
    shard: str | None  # such as "2 of 3", for part of a split model


def read_header(path: Path) -> Header:
    """Raises ValueError or OSError. A file is parsed once, by whatever path it is reached."""
    return _parsed(path.resolve())


@cache
def _parsed(path: Path) -> Header:
    with path.open("rb") as file:
        _check_start(file.read(_START.size))
    try:
        reader = _Reader(path)
    except UnicodeDecodeError:
        raise ValueError("a name in its header is not UTF-8") from None
    except KeyError:
        raise ValueError("its header has the same key twice") from None
    index, count = (reader.whole_number(f"split.{key}") for key in ("no", "count"))
    return Header(reader.entries, f"{index + 1} of {count}" if count > 1 else None)


def _check_start(start: bytes) -> None:
    if not b"GGUF".startswith(start[:4]):
        raise ValueError(f"it is no .gguf file: it starts with {start[:4]!r}, not b'GGUF'")
    if len(start) < _START.size:
        raise ValueError(f"{_CUT_SHORT} its header")
    _, version, tensors, keys = _START.unpack(start)
    if int.from_bytes(start[4:8], "big") in (1, 2, 3):
        raise ValueError("it is big-endian; turn it round with gguf-convert-endian")
    if version not in (2, 3):
        raise ValueError(f"it has GGUF version {version}, and only 2 and 3 can be read")
    _require_at_most(tensors, MAX_ENTRIES, "tensors")
    _require_at_most(keys, MAX_ENTRIES, "metadata keys")


def _require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it claims {count:,} {what}, over the limit of {limit:,}")


class _Reader(gguf.GGUFReader):
    def __init__(self, path: Path) -> None:
        self.entries: dict[str, Entry] = {}
        self._strings = self._nested = 0
        super().__init__(path)

    def whole_number(self, key: str) -> int:
        field = self.get_field(key)
        value = field.contents() if field and field.types[0] in self.gguf_scalar_to_np else 0
        return value if isinstance(value, int) else 0

    def _get(
        self, offset: int, dtype: DTypeLike, count: int = 1, override_order: str | None = None
    ) -> NDArray[Any]:
        self._require_header(offset + np.dtype(dtype).itemsize * int(count))
        return np.frombuffer(self.data, dtype, int(count), offset)

    def _get_field_parts(
        self, orig_offs: int, raw_type: int
    ) -> tuple[int, list[NDArray[Any]], list[int], list[GGUFValueType]]:
        if _value_type(raw_type) == GGUFValueType.ARRAY:
            return self._after_array(orig_offs) - orig_offs, [], [], [GGUFValueType.ARRAY]
        return super()._get_field_parts(orig_offs, raw_type)

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        for field in fields:
            *_, axes, type_id, offset = field.parts
            tensor = f"tensor {field.name[:80]!r}"
            if field.name in self.entries:
                raise ValueError(f"it holds {tensor} twice")
            if len(axes) > MAX_AXES:
                raise ValueError(f"{tensor} claims {len(axes):,} axes, over GGUF's {MAX_AXES}")
            if offset.item() % int(self.alignment):
                raise ValueError(f"{tensor} does not start at a multiple of {self.alignment} bytes")
            shape, start = tuple(axes.tolist()[::-1]), int(start_offs) + offset.item()
            entry = self.entries[field.name] = Entry(type_id.item(), shape, start)
            if entry.start + entry.size > len(self.data):
                raise ValueError(f"{_CUT_SHORT} {tensor}, or before it")

    def _after_array(self, at: int) -> int:
        arrays = 1  # still to be passed; nested ones follow each other, depth first
        while arrays:
            self._require_header(at + _ARRAY.size)
            raw_type, count = _ARRAY.unpack_from(self.data.data, at)
            kind, at, arrays = _value_type(raw_type), at + _ARRAY.size, arrays - 1
            if kind in self.gguf_scalar_to_np:
                at += count * np.dtype(self.gguf_scalar_to_np[kind]).itemsize
            elif kind == GGUFValueType.STRING:
                at = self._after_strings(at, count)
            else:
                arrays, self._nested = arrays + count, self._nested + count
                _require_at_most(self._nested, MAX_ENTRIES, "arrays within arrays")
        self._require_header(at)
        return at

    def _after_strings(self, at: int, count: int) -> int:
        self._strings += count
        _require_at_most(self._strings, MAX_STRINGS, "strings")
        data, last = self.data.data, len(self.data) - _LENGTH.size
        for _ in range(count):
            if at > last:
                self._require_header(at + _LENGTH.size)
            at += _LENGTH.size + _LENGTH.unpack_from(data, at)[0]
        return at

    def _require_header(self, end: int) -> None:
        if end > MAX_HEADER_BYTES:
            raise ValueError(f"its header runs over the limit of {MAX_HEADER_BYTES >> 20} MiB")
        if end > len(self.data):
            raise ValueError(f"{_CUT_SHORT} its header")


def _value_type(raw_type: int) -> GGUFValueType:
    try:
        return GGUFValueType(raw_type)
    except ValueError:
        raise ValueError(f"its metadata has a value of the unknown type {raw_type}") from None
