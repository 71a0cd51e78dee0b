"""Two lanes that are the same, but for `extra` steps in the second."""

from functools import partial

import torch
from torch import Tensor

from mkbench import Call, Family, Gpu, Launch, Out, Scratch, Step, same_bits
from mkbench.spec.family import Named

TILES, SLICES, THREADS = 33, 4, 256
TILE_WORDS = SLICES * THREADS * 24  # 3.1 MiB of weights in all
CPU_STEPS = 2000  # of a loop in Python


def inputs(pair: int, extra: int = 0, device: str = "cuda") -> Named:
    """`pair` only makes each race a shape of its own, with its own data and its own set-up."""
    sizes = (TILES, TILE_WORDS if device == "cuda" else 1), (SLICES,)
    weights, x = (torch.randint(-(2**31), 2**31, each, dtype=torch.int32) for each in sizes)
    return dict(weights=weights, x=x, extra=extra, device=device)


def reference(weights: Tensor, x: Tensor) -> Named:
    return dict(y=weights.sum(dim=1) + x.sum())


def lane(index: int, gpu: Gpu, weights: Tensor, x: Tensor, extra: int, device: str) -> list[Step]:
    steps, y = extra * index, Out("y", (TILES,), torch.int32)
    weights = weights.clone()  # as if repacked, so that the lanes share no copies
    if device == "cpu":
        return [Call(partial(_on_cpu, steps), args=(weights, x, y))]
    partials = Scratch("partials", (TILES, SLICES), torch.int32)
    args = (weights, x, partials, Scratch("tickets", (TILES,), torch.int32), y, 1)
    kernel = f"layer<{index}, {steps}>"
    return [Launch("layer.cu", kernel, TILES * SLICES, THREADS, args, pdl=gpu.has_pdl)]


def _on_cpu(steps: int, weights: Tensor, x: Tensor, y: Tensor) -> None:
    for _ in range(CPU_STEPS + steps):
        pass
    y.copy_(reference(weights, x)["y"])


FAMILY = Family(
    shapes=[dict(pair=1)],
    inputs=inputs,
    reference=reference,
    check=lambda got, want, _: same_bits(got["y"], want["y"]),
    lanes=dict(first=partial(lane, 0), second=partial(lane, 1)),
    hot=("x",),
    on_device=True,
)
