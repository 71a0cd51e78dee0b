"""One stretch of memory in which every lane's buffers take turns, at random places."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

from mkbench.device.buffers import ALIGNMENT


class Arena:
    def __init__(self, device: torch.device, slack_bytes: int, seed: object) -> None:
        self._device, self._slack_bytes = device, slack_bytes
        self._random = random.Random(repr(seed))
        self._memory = torch.empty(0, dtype=torch.uint8, device=device)

    def scatter(self, sizes: Sequence[int]) -> list[Tensor]:
        """Finds a place for each size, in random order with random gaps. Earlier places lapse."""
        needed = sum(map(_aligned, sizes))
        if needed + self._slack_bytes // 2 > len(self._memory):
            size = needed + self._slack_bytes
            self._memory = torch.empty(size, dtype=torch.uint8, device=self._device)
        free = (len(self._memory) - needed) // ALIGNMENT
        gaps = sorted(self._random.randint(0, free) * ALIGNMENT for _ in sizes)
        order = self._random.sample(range(len(sizes)), len(sizes))
        starts, used = {}, 0
        for index, gap in zip(order, gaps, strict=True):
            starts[index] = gap + used
            used += _aligned(sizes[index])
        return [self._memory[starts[i] : starts[i] + size] for i, size in enumerate(sizes)]


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT
