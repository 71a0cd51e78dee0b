"""y = 2x from CUDA lanes whose time and faults are known."""

import torch

from mkbench import Family, Launch, Out, Stamps, close


def scale(gpu, x, *, us=0):
    args = (x, Out("y", x.shape, x.dtype), 2.0, us * 1000, Stamps(len(x) // 32))
    return [Launch("planted.cu", "scale", grid=len(x) // 32, block=32, args=args)]


def cluster(gpu, x, *, size=2):
    args = (x, Out("y", x.shape, x.dtype))
    return [Launch("planted.cu", "scale_by_cluster", len(x) // 32, 32, args, cluster=size)]


FAMILY = Family(
    shapes=[dict(n=64)],
    inputs=lambda n: dict(x=torch.randn(n)),
    reference=lambda x: dict(y=x.double() * 2),
    check=lambda got, want, inputs: close(got["y"], want["y"]),
    lanes=dict(scale=scale, cluster=cluster),
)
