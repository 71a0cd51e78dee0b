"""Replays an eager call as a graph, once it has come often with the same arguments.

Each launch costs the host microseconds, and a whole graph less than one launch. Torch's allocator
gives a decode loop the same addresses in every step, so its calls recur.
"""

import ctypes
import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from mkbench.runtime.driver import checked
from mkbench.runtime.lasting import beside_captures, own_stream
from mkbench.runtime.relaunch import raw_driver

SIGHTINGS = 16  # of a call, which repay the making of its graph even if it never comes again
MOST_GRAPHS, MOST_COUNTED = 1024, 8192


class Replays:
    """The graphs of one GPU, by the runner, the stream and the arguments."""

    def __init__(self) -> None:
        self.ready: dict[Hashable, Callable[[], int]] = {}  # each returns the driver's status
        self._counts: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def is_due(self, key: Hashable) -> bool:
        """Counts a call."""
        if len(self._counts) >= MOST_COUNTED:
            self._counts = {}
        count = self._counts[key] = self._counts.get(key, 0) + 1
        return count % SIGHTINGS == 0

    def add(self, key: Hashable, stream: int, queue_on: Callable[[int], object]) -> None:
        """Captures what `queue_on` queues on a stream. The GPU's context must be current."""
        with self._lock, beside_captures(), own_stream() as own:
            relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            checked(cu.cuStreamBeginCapture(own, relaxed))
            try:
                queue_on(int(own))
            finally:
                graph = checked(cu.cuStreamEndCapture(own))
            executable = _Executable(checked(cu.cuGraphInstantiate(graph, 0)))
            checked(cu.cuGraphDestroy(graph))
            if len(self.ready) >= MOST_GRAPHS:
                del self.ready[next(iter(self.ready))]
            launch = raw_driver().cuGraphLaunch
            self.ready[key] = partial(launch, executable, ctypes.c_void_p(stream))


class _Executable:
    """Destroys its graph when no thread can still be about to launch it."""

    def __init__(self, handle: Any) -> None:
        self._as_parameter_ = ctypes.c_void_p(int(handle))
        self._destroy = raw_driver().cuGraphExecDestroy

    def __del__(self) -> None:
        self._destroy(self._as_parameter_)
