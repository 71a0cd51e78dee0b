"""A Triton kernel as a lane."""

import torch
import triton
import triton.language as tl

from mkbench import Call, Family, Out, close


@triton.jit
def softmax(x, y, cols, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    at, inside = tl.program_id(0) * cols + columns, columns < cols
    row = tl.load(x + at, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, weights / tl.sum(weights, 0), mask=inside)


def fused(gpu, x, *, warps=4):
    rows, cols = x.shape

    def run(x, y):
        softmax[(rows,)](x, y, cols, triton.next_power_of_2(cols), num_warps=warps)

    return [Call(run, args=(x, Out("y", x.shape, x.dtype)), needs_gpu=True)]


def stock(gpu, x):
    return [Call(lambda x, y: y.copy_(x.softmax(1)), args=(x, Out("y", x.shape, x.dtype)))]


FAMILY = Family(
    shapes=[dict(rows=64, cols=1000)],
    inputs=lambda rows, cols: dict(x=torch.randn(rows, cols)),
    reference=lambda x: dict(y=x.double().softmax(1)),
    check=lambda got, want, inputs: close(got["y"], want["y"], rtol=1e-5),
    lanes=dict(fused=fused, torch=stock),
)
