"""Device memory that keeps its contents between launches, in a graph too.

Torch's allocator cannot give it. While a graph is captured, that hands out memory which the graph's
earlier tensors also use, and to fill it would add a node to the graph and break a PDL chain. So
this memory comes from the driver, is filled at once, and is kept until CUDA destroys the graph.
"""

import ctypes
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from cuda.bindings import driver as cu
from torch import Tensor

from mkbench.runtime.driver import checked

_LIBC = ctypes.CDLL(None)
_GRAIN = 512


class _Block:
    """An allocation that torch can wrap. Its address is handed back when the last tensor goes."""

    def __init__(self, address: int, nbytes: int, hand_back: Callable[[int], None]) -> None:
        self._address, self._hand_back = address, hand_back
        described = dict(shape=(nbytes,), typestr="|u1", data=(address, False), version=2)
        self.__cuda_array_interface__ = described

    def __del__(self) -> None:
        self._hand_back(self._address)


class _Lease:
    """Holds what one graph uses, and learns when the graph and all its executables are gone.

    CUDA says so from a thread of its own, which must not wait for Python. So it posts a semaphore.
    """

    def __init__(self, graph: Any) -> None:
        self.kept: dict[object, Any] = {}
        _LIBC.calloc.restype = ctypes.c_void_p  # Python would free its own memory as it exits
        self._semaphore = ctypes.c_void_p(address := _LIBC.calloc(8, 8))
        _LIBC.sem_init(self._semaphore, 0, 0)
        post = cu.CUhostFn(ctypes.cast(_LIBC.sem_post, ctypes.c_void_p).value)
        unsynchronised = cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.value
        owner = checked(cu.cuUserObjectCreate(address, post, 1, unsynchronised))
        move = cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE.value
        checked(cu.cuGraphRetainUserObject(graph, owner, 1, move))

    def has_ended(self) -> bool:
        """Says yes only once, after which the lease must be dropped."""
        if ended := _LIBC.sem_trywait(self._semaphore) == 0:
            _LIBC.free(self._semaphore)
        return bool(ended)


class LastingMemory:
    """The memory of one GPU, whose context must be current."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._lock = device, threading.RLock()
        self._leases: dict[int, _Lease] = {}  # by the capture's id
        self._idle: dict[int, list[int]] = defaultdict(list)  # of graphs that are gone, by size
        self._retired: list[int] = []  # which a stream may still be using

    def of_graph(self, stream: int) -> dict[object, Any]:
        """Gives a dict that lives as long as the graph which this stream is being captured into."""
        status, _, capture, graph, *_ = cu.cuStreamGetCaptureInfo(stream)
        checked((status,))
        with self._lock:
            if int(capture) not in self._leases:
                self._drop_ended()
                self._leases[int(capture)] = _Lease(graph)
            return self._leases[int(capture)].kept

    def holding(self, contents: bytes | int, stream: int) -> Tensor:
        """Returns memory with these bytes, or so many zeros, once they are there."""
        nbytes = contents if isinstance(contents, int) else len(contents)
        size = nbytes // _GRAIN * _GRAIN + _GRAIN
        capturing = torch.cuda.is_current_stream_capturing()
        uncaptured: Any = own_stream() if capturing else nullcontext(stream)
        with self._lock, beside_captures(), uncaptured as free_stream:
            if not capturing:  # freeing waits for the GPU, which no capture allows
                self._free_unused()
            idle = self._idle[size]
            address = idle.pop() if idle else _allocate(size)
            block = _Block(address, size, (idle if capturing else self._retired).append)
            if isinstance(contents, int):
                checked(cu.cuMemsetD8Async(address, 0, size, free_stream))
            else:
                checked(cu.cuMemcpyHtoDAsync(address, contents + b"\0", nbytes + 1, free_stream))
            checked(cu.cuStreamSynchronize(free_stream))
            return torch.as_tensor(block, device=self._device)[:nbytes]

    def _drop_ended(self) -> None:
        self._leases = {key: each for key, each in self._leases.items() if not each.has_ended()}

    def _free_unused(self) -> None:
        self._drop_ended()
        for addresses in (self._retired, *self._idle.values()):
            while addresses:
                checked(cu.cuMemFree(addresses.pop()))


def _allocate(nbytes: int) -> int:
    status, address = cu.cuMemAlloc(nbytes)
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:  # torch's cache may hold all that is free
        torch.cuda.empty_cache()
        status, address = cu.cuMemAlloc(nbytes)
    return int(checked((status, address)))


@contextmanager
def beside_captures() -> Iterator[None]:
    """Lets this thread make the calls that CUDA refuses while any graph is being captured."""
    relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    usual = checked(cu.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        yield
    finally:
        checked(cu.cuThreadExchangeStreamCaptureMode(usual))


@contextmanager
def own_stream() -> Iterator[Any]:
    """Gives a stream that waits for no other, and is in no capture."""
    own = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
    try:
        yield own
    finally:
        checked(cu.cuStreamDestroy(own))
