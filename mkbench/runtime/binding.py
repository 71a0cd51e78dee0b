"""Fills the holes in a step's arguments with the addresses that its buffers have at present."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from mkbench.runtime.casting import Packed, table_of
from mkbench.runtime.cubin import Cubin
from mkbench.runtime.tensor_map import Tiling, encode
from mkbench.spec.buffers import Stamps
from mkbench.spec.pointers import Address, Pointers, Stream
from mkbench.spec.steps import Launch, Step

Action = Callable[[], object]  # queues work on a stream; a Call's gives what its function returns
Arguments = Callable[[int, list[object]], list[bytes]]  # does `Binder.filled` for each of a step's
Upload = Callable[[bytes], Tensor]


class Place(Protocol):
    """The memory of one buffer, of which there may be several copies."""

    @property
    def changes(self) -> bool:
        """Says whether its contents may differ from one launch to the next."""

    def address(self, copy: int = 0) -> int: ...

    def tensor(self, copy: int = 0) -> Tensor: ...


class Launcher(Protocol):
    memory: torch.device

    def launcher(self, launch: Launch, cubin: Cubin, arguments: Sequence[bytes]) -> Action: ...

    def copier(self, cubin: Cubin, symbol: str, address: int, nbytes: int) -> Action:
        """Makes the action that copies device memory into a module's symbol."""

    def stream_handle(self) -> int: ...

    def resident_blocks(self, launch: Launch, cubin: Cubin) -> int | None:
        """Returns how many of the launch's blocks the whole GPU holds at once."""


PlaceOf = Callable[[Any, Step], Place | None]  # gives None for an argument that has no memory


def in_order(actions: Sequence[Action], keeping: object = None) -> Action:
    """Joins actions. What they use only by its address must be among what it is `keeping`."""

    def run(_keep_alive: object = keeping) -> None:
        for action in actions:
            action()

    return run


@dataclass(frozen=True)
class Binder:
    step: Step
    place_of: PlaceOf
    on: Launcher
    upload: Upload | None = None  # where torch's own copy to the device will not do

    def filled(self, packed: Packed, copy: int, tables: list[object]) -> bytes:
        """Gives the bytes, and adds to `tables` the device memory that they point to."""
        data = packed.data
        for offset, hole in packed.holes:
            if isinstance(hole, Tiling):
                part = encode(hole, self._address(hole.given.buffer, copy))
            else:
                part = self._word(hole, copy, tables).to_bytes(8, "little")
            data = data[:offset] + part + data[offset + len(part) :]
        return data

    def arguments(self, values: Sequence[Packed]) -> Arguments:
        """Does once for a step what need not be done again for each of a graph's launches."""
        fixed = [each.data for each in values]
        plain: list[tuple[int, Callable[[int], int]]] = []
        others: list[tuple[int, Packed]] = []
        for at, packed in enumerate(values):
            match packed.holes:
                case [(0, Address(buffer, 0) | (Stamps() as buffer))] if len(packed.data) == 8:
                    place = self.place_of(buffer, self.step)
                    plain += [(at, place.address)] if place else []
                case [_, *_]:
                    others.append((at, packed))

        def fill(copy: int, tables: list[object]) -> list[bytes]:
            filled = fixed.copy()
            for at, address in plain:
                filled[at] = address(copy).to_bytes(8, "little")
            for at, packed in others:
                filled[at] = self.filled(packed, copy, tables)
            return filled

        return fill

    def for_python(self, copy: int, arg: Any) -> Any:
        """Gives what a Call's function receives for one argument."""
        if isinstance(arg, Pointers):
            return self._on_device(self.filled(table_of(arg), copy, [])).view(torch.int64)
        if isinstance(arg, Address | Stream):
            return self._word(arg, copy, [])
        place = self.place_of(arg, self.step)
        return place.tensor(copy) if place else arg

    def changes(self, value: Any) -> bool:
        """Says whether a symbol's value may differ from one launch to the next."""
        if isinstance(value, Packed):
            return bool(value.holes)
        return bool((place := self.place_of(value, self.step)) and place.changes)

    def filler(self, cubin: Cubin, symbol: str, value: Any, copy: int = 0) -> Action:
        """Makes the action that fills a symbol with a packed value, or with a buffer's contents."""
        if not isinstance(value, Packed):
            nbytes = math.prod(value.shape) * value.dtype.itemsize
            return self.on.copier(cubin, symbol, self._address(value, copy), nbytes)
        tables: list[object] = []
        source = self._on_device(self.filled(value, copy, tables))
        copier = self.on.copier(cubin, symbol, source.data_ptr(), len(source))
        return in_order([copier], keeping=(source, tables))

    def steady_filler(self, cubin: Cubin, symbol: str, value: Any) -> Action:
        """Makes a filler that stays right when the buffers move."""
        make = partial(self.filler, cubin, symbol, value)
        return make() if isinstance(value, Packed) else lambda: make()()

    def _word(self, hole: Any, copy: int, tables: list[object]) -> int:
        if isinstance(hole, Address):
            return self._address(hole.buffer, copy) + hole.offset * int(hole.buffer.dtype.itemsize)
        if isinstance(hole, Packed):
            tables.append(table := self._on_device(self.filled(hole, copy, tables)))
            return table.data_ptr()
        return self.on.stream_handle() if isinstance(hole, Stream) else self._address(hole, copy)

    def _address(self, buffer: Any, copy: int) -> int:
        place = self.place_of(buffer, self.step)
        return place.address(copy) if place else 0

    def _on_device(self, data: bytes) -> Tensor:
        if self.upload:
            return self.upload(data)
        made = torch.frombuffer(bytearray(data + bytes(8)), dtype=torch.uint8)  # which may be empty
        return made.to(self.on.memory)[: len(data)]
