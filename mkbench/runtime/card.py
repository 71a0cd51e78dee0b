"""One GPU as a model's process uses it: its description, its loaded kernels and its context."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from cuda.bindings import driver as cu
from torch import Tensor

from mkbench.paths import PACKAGE
from mkbench.runtime import driver
from mkbench.runtime.driver import Modules, checked, describe_gpu
from mkbench.runtime.lasting import LastingMemory
from mkbench.runtime.memo import remembered, versions
from mkbench.runtime.replays import Replays
from mkbench.spec.gpu import Gpu

TEMPORARY_BYTES = 16 << 20  # that a stream keeps. A call that needs more is long, and allocates it.


class Card:
    def __init__(self, index: int) -> None:
        self.index, self.device = index, torch.device("cuda", index)
        own = checked(cu.cuDeviceGet(index))
        self._context = checked(cu.cuDevicePrimaryCtxRetain(own))
        identity = (
            bytes(checked(cu.cuDeviceGetUuid(own)).bytes),
            checked(cu.cuDriverGetVersion()),
            os.environ.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"),
            os.environ.get(driver.ARCH_VARIABLE),
            versions([Path(driver.__file__), PACKAGE / "spec" / "gpu.py"]),
        )
        with self.entered():
            self.gpu = remembered(Gpu, identity, describe_gpu)
            self.modules = Modules(self.gpu)
        self.memory, self.replays = LastingMemory(self.device), Replays()
        self.lock = threading.Lock()  # held for one call's launches, which may share scratch
        self._temporaries: dict[int, Tensor] = {}

    def temporary(self, stream: int) -> Tensor:
        """Gives the temporary scratch that the eager calls on a stream use in turn."""
        if stream not in self._temporaries:
            self._temporaries[stream] = self.memory.holding(TEMPORARY_BYTES, stream)
        return self._temporaries[stream]

    @contextmanager
    def entered(self) -> Iterator[None]:
        with torch.cuda.device(self.index):
            checked(cu.cuCtxPushCurrent(self._context))
            try:
                yield
            finally:
                checked(cu.cuCtxPopCurrent())


@cache
def card_at(index: int) -> Card:
    return Card(index)
