"""A kernel in an ordinary .cu file, which only nvcc compiles."""

import math

import torch

from mkbench import Family, Launch, Out, close

THREADS = 128
PER_THREAD = 4  # an instance that the file's own launcher does not use


def inputs(count):
    return dict(x=torch.randn(count))


def reference(x):
    return dict(y=torch.nn.functional.softplus(x.double()))


def check(got, want, inputs):  # softplus is positive, so a relative bound refuses zeros
    return close(got["y"], want["y"], rtol=1e-5)


def strided(gpu, x):
    y = Out("y", x.shape, torch.float32)
    kernel = f"ordinary::softplus<{PER_THREAD}, float>"
    blocks = math.ceil(len(x) / (THREADS * PER_THREAD))
    return [Launch("softplus.cu", kernel, grid=blocks, block=THREADS, args=(x, y, len(x)))]


FAMILY = Family(
    shapes=[dict(count=100_003)],
    inputs=inputs,
    reference=reference,
    check=check,
    lanes=dict(strided=strided),
)
