"""What the rest of the harness needs from a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from mkbench.device.buffers import Buffer
from mkbench.device.compiler import Cubin
from mkbench.spec.gpu import Gpu
from mkbench.spec.steps import Launch

Action = Callable[[], object]


@dataclass
class Work:
    """What one sample times."""

    run: Action
    launches: int
    cold: bool  # whether L2 is flushed first
    hot: Sequence[Buffer] = ()  # read into L2 again after the flush
    gate_ns: int = 200_000  # grows until it covers the time that `run` takes to queue


class Device(Protocol):
    kind: str  # "cuda" or "cpu"
    gpu: Gpu
    memory: torch.device

    def launcher(self, launch: Launch, cubin: Cubin, arguments: Sequence[bytes]) -> Action: ...

    def resident_blocks(self, launch: Launch, cubin: Cubin) -> int | None: ...

    def synchronize(self) -> None: ...

    def batch(self, actions: Sequence[Action]) -> Action:
        """The actions as one, with no host work between them where the device allows that."""

    def sample_us(self, work: Work) -> float:
        """Microseconds for each launch."""


def in_order(actions: Sequence[Action]) -> Action:
    def run() -> None:
        for action in actions:
            action()

    return run
