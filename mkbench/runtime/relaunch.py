"""Launches one kernel again and again with little host time, by patching its arguments in place."""

import ctypes
import struct
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from typing import Any

from cuda.bindings import driver as cu

from mkbench.runtime.casting import Packed
from mkbench.runtime.driver import config_of
from mkbench.runtime.slots import Slots
from mkbench.spec.buffers import Stamps
from mkbench.spec.pointers import Address
from mkbench.spec.steps import Launch, Step

_WORD = 8
_FLOAT = struct.Struct("<f")


class Late(float):
    """Stands for an fp32 argument that the lane only passes on, and that each call gives anew."""


def needs_only_addresses(step: Step, values: Sequence[Packed]) -> bool:
    holes = [hole for each in values for hole in each.holes]
    plain = all(isinstance(what, Address | Stamps) and at % _WORD == 0 for at, what in holes)
    return isinstance(step, Launch) and not step.symbols and plain


class Relaunch:
    """Its calls must not overlap, since they share one buffer of arguments."""

    def __init__(self, launch: Launch, function: Any, values: Sequence[Packed], slots: Slots):
        self._launch, self._function = launch, function
        padded = [each.data + bytes(-len(each.data) % _WORD) for each in values]
        starts = [*accumulate(map(len, padded), initial=_WORD * len(values))][:-1]
        # The buffer holds the arguments' addresses, and then the arguments.
        self._words = array("Q", b"".join([bytes(_WORD * len(values)), *padded]))
        self._table = self._words.buffer_info()[0]
        self._words[: len(values)] = array("Q", [self._table + each for each in starts])
        self._patches = [
            ((start + at) // _WORD, where.slot, where.offset + _offset(hole))
            for start, packed in zip(starts, values, strict=True)
            for at, hole in packed.holes
            if isinstance(hole, Address) and (where := slots.of(hole.buffer))
        ]
        self._late = [at for at, arg in zip(starts, launch.args, strict=True) if type(arg) is Late]
        self._calls: dict[tuple[int, bool], Callable[[], int]] = {}
        self._configs: list[Any] = []  # which the calls use by their addresses

    def __call__(self, addresses: Sequence[int], late: float, stream: int, pdl: bool) -> int:
        """Returns the driver's status."""
        words = self._words
        for at, slot, offset in self._patches:
            words[at] = addresses[slot] + offset
        for at in self._late:
            _FLOAT.pack_into(words, at, late)
        return (self._calls.get((stream, pdl)) or self._call_for(stream, pdl))()

    def _call_for(self, stream: int, pdl: bool) -> Callable[[], int]:
        launch = replace(self._launch, pdl=self._launch.pdl and pdl)
        self._configs.append(config := config_of(launch, cu.CUstream(stream)))
        pointers = map(ctypes.c_void_p, (config.getPtr(), int(self._function), self._table, None))
        self._calls[stream, pdl] = partial(raw_driver().cuLaunchKernelEx, *pointers)
        return self._calls[stream, pdl]


@cache
def raw_driver() -> ctypes.CDLL:
    """cuda.bindings converts its arguments and its result anew in each call, which takes longer."""
    return ctypes.CDLL("libcuda.so.1")


def _offset(address: Address) -> int:
    return address.offset * int(address.buffer.dtype.itemsize)
