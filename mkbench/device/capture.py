"""Captures CUDA graphs, and leaves torch fit for more work when a capture fails."""

import warnings
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from cuda.bindings import driver as cu

from mkbench.device.base import CaptureFailed
from mkbench.runtime.binding import Action
from mkbench.runtime.driver import checked


@cache
def capturable_stream(device: torch.device) -> torch.cuda.Stream:
    """Makes a stream that, unlike torch's own, keeps its order with the default stream.

    A launcher that uses the default stream then follows the harness's poison and precedes its
    check, and the driver refuses to capture it, where it would else leave it out of the graph.
    There is only one, since a second that has had work slows every later graph in the process.
    """
    torch.cuda.synchronize(device)  # makes the context current
    handle = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_DEFAULT.value))
    return torch.cuda.ExternalStream(int(handle))


def capture(run: Action, pool: Any) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty graph fails its check
            graph.capture_begin(pool=pool)
            try:
                run()
            finally:
                _end(graph)
    except Exception as error:
        cause = str(error.__context__ or error).strip().partition("\n")[0]
        raise CaptureFailed(cause, escaped="unjoined" in str(error)) from error
    return graph


def _end(graph: torch.cuda.CUDAGraph) -> None:
    """Torch takes its allocator and generators out of a capture only if that ends well. So after
    one that does not, it is given an empty one to end."""
    try:
        graph.capture_end()
    except RuntimeError:
        stream = torch.cuda.current_stream().cuda_stream
        cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        with suppress(RuntimeError):
            graph.capture_end()
        if torch.cuda.is_current_stream_capturing():
            cu.cuStreamEndCapture(stream)
        raise
