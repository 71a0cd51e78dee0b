"""Stretches of memory, each with what it should hold. Guards and an input's copies are such rows.

Every sample writes and checks some twenty of them. As torch operations they would take most of a
sweep's time, so a GPU does each lot in one launch, from a table (see rows.cu).
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

TABLE_ENTRIES = 32  # as in rows.cu
_ENTRY = struct.Struct("<7Q")


@dataclass(slots=True)
class Rows:
    memory: Tensor  # bytes
    start: int
    nbytes: int  # of one row
    count: int
    pitch: int
    # One byte for all, or [contents, nbytes] that the rows hold in turn, of which `count` is a
    # multiple.
    contents: Tensor | int

    def view(self) -> Tensor:
        start = self.memory.storage_offset() + self.start
        return self.memory.as_strided((self.count, self.nbytes), (self.pitch, 1), start)

    def write(self) -> None:
        if isinstance(self.contents, int):
            self.view().fill_(self.contents)
        else:
            rows, contents = self._widest(self.contents)
            rows.copy_(contents)

    def differ(self) -> bool:
        if isinstance(self.contents, int):
            return bool((self.view() != self.contents).any())
        return bool(torch.ne(*self._widest(self.contents)).any())

    def entry(self) -> bytes:
        place = (self.memory.data_ptr() + self.start, self.nbytes, self.count, self.pitch)
        if isinstance(contents := self.contents, int):
            return _ENTRY.pack(*place, 0, 1, contents)
        return _ENTRY.pack(*place, contents.data_ptr(), contents.size(0), contents.stride(0))

    def _widest(self, contents: Tensor) -> tuple[Tensor, Tensor]:
        """Views the rows and their contents as 64-bit words, which move eight times as fast."""
        both = (self.view(), contents)
        sizes = [
            self.nbytes,
            *(n for each in both for n in (each.storage_offset(), each.stride(0))),
        ]
        wide = self.nbytes and not any(size % 8 for size in sizes)
        rows, contents = (each.view(torch.int64) if wide else each for each in both)
        return rows.unflatten(0, (self.count // len(contents), len(contents))), contents


def tables(some: Sequence[Rows]) -> list[tuple[int, bytes]]:
    """Packs the rows for as few launches as can take them, each with its number of entries."""
    entries = [each.entry() for each in some if each.nbytes]
    lots = (entries[at : at + TABLE_ENTRIES] for at in range(0, len(entries), TABLE_ENTRIES))
    return [(len(lot), b"".join(lot).ljust(TABLE_ENTRIES * _ENTRY.size, b"\0")) for lot in lots]
