"""What the rest of the harness needs from a device."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from mkbench.device.buffers import Buffer, Poison
from mkbench.device.rows import Rows
from mkbench.judge.health import Reading
from mkbench.runtime.binding import Action, Launcher, in_order
from mkbench.spec.gpu import Gpu

__all__ = ["CaptureFailed", "Device", "QueueError", "Work", "in_order"]


class CaptureFailed(Exception):
    """Work could not be made a CUDA graph."""

    def __init__(self, cause: str, *, escaped: bool) -> None:
        super().__init__(cause)
        self.escaped = escaped  # to another stream, which was never joined again


class QueueError(RuntimeError):
    """Work could not be queued while the longest gate held the stream."""


@dataclass
class Work:
    """What one sample times."""

    run: Action
    launches: int
    cold: bool  # whether L2 is flushed first
    hot: Sequence[Buffer] = ()  # read into L2 again after the flush
    reset: Action = lambda: None  # puts back, before each run, what the last one changed in place
    eager: bool = False  # timed by the host's clock until the whole device is idle, with no gate
    gate_ns: int = 200_000  # grows until it covers the time that `run` takes to queue


class Device(Launcher, Protocol):
    """The methods that have a body do what is right for a device that is no GPU."""

    kind: str  # "cuda" or "cpu"
    gpu: Gpu

    @abstractmethod
    def forked(self, main: Action, side: Callable[[], Action], *, side_first: bool) -> Action:
        """Runs both at once, and ends when both have. `side` builds the second stream's work."""

    @abstractmethod
    def sample_us(self, work: Work) -> float:
        """Times the work once, and returns the microseconds for each launch."""

    def memory_bytes(self) -> int:
        """Says how much memory it has, used or not."""
        return 0

    def batch(self, actions: Sequence[Action]) -> Action:
        """Joins the actions, with no host work between them where the device allows that."""
        return in_order(actions)

    def write(self, some: Sequence[Rows]) -> None:
        """Gives these rows, which must not overlap, what they should hold."""
        for rows in some:
            rows.write()

    def any_differ(self, some: Sequence[Rows]) -> bool:
        """Says whether any of these rows does not hold what it should."""
        return any(rows.differ() for rows in some)

    def default_stream(self) -> AbstractContextManager[object]:
        """Makes the default stream the current one, as it is in most programs."""
        return nullcontext()

    def synchronize(self) -> None:
        return  # a call's work is done when it returns

    def fill_shared(self, poison: Poison) -> None:
        """Sets what the next launch finds in shared memory."""
        return

    def health(self) -> Reading | None:
        return None

    def busy_neighbours(self) -> int | None:
        return None
