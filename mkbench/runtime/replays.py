"""Replays an eager call as a graph, once it has come often with the same arguments.

Each launch costs the host microseconds, and a whole graph less than one launch. Torch's allocator
gives a decode loop the same addresses in every step, so its calls recur.
"""

import ctypes
from collections.abc import Callable, Hashable
from functools import partial

from cuda.bindings import driver as cu

from mkbench.runtime.driver import checked
from mkbench.runtime.lasting import beside_captures, own_stream
from mkbench.runtime.relaunch import raw_driver

SIGHTINGS = 16  # of a call, which repay the making of its graph even if it never comes again
MOST_GRAPHS, MOST_COUNTED = 1024, 8192


class Replays:
    """The graphs of one GPU, by the runner, the stream and the arguments. Hold its lock."""

    def __init__(self) -> None:
        self.ready: dict[Hashable, partial[int]] = {}  # each returns the driver's status
        self._counts: dict[Hashable, int] = {}

    def is_due(self, key: Hashable) -> bool:
        """Counts a call."""
        if len(self._counts) >= MOST_COUNTED:
            self._counts = {}
        count = self._counts[key] = self._counts.get(key, 0) + 1
        return count % SIGHTINGS == 0

    def add(self, key: Hashable, stream: int, queue_on: Callable[[int], object]) -> None:
        """Captures what `queue_on` queues on a stream. The GPU's context must be current."""
        with beside_captures(), own_stream() as own:
            relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            checked(cu.cuStreamBeginCapture(own, relaxed))
            try:
                queue_on(int(own))
            finally:
                graph = checked(cu.cuStreamEndCapture(own))
            executable = checked(cu.cuGraphInstantiate(graph, 0))
            checked(cu.cuGraphDestroy(graph))
            if len(self.ready) >= MOST_GRAPHS:  # CUDA frees one that is running when it has ended
                checked(cu.cuGraphExecDestroy(self.ready.pop(next(iter(self.ready))).args[0].value))
            handles = map(ctypes.c_void_p, (int(executable), stream))
            self.ready[key] = partial(raw_driver().cuGraphLaunch, *handles)
