"""Sums each row of a matrix. Put your own operation in its place."""

import torch

from mkbench import Call, Family, Fixture, Launch, Out, Unsupported, same_bits, within


def inputs(rows, cols):
    """The parameters are the shape's fields. The harness seeds this, and times on its data."""
    return dict(x=torch.randn(rows, cols))


def validate(rows, cols):
    if rows < 1 or cols < 1:
        raise ValueError("rows and cols must be positive")


def whole_numbers(rows, cols):
    """Every partial sum is exact in fp32, so any order of addition must give the same bits."""
    most = max(1, min(1000, 2**24 // cols))
    return dict(x=torch.randint(-most, most + 1, (rows, cols)).float())


def reference(x):
    """The right answer in float64, and how far fp32 additions may stray from it."""
    x = x.double()
    return dict(y=x.sum(dim=1), bound=2**-23 * x.shape[1] ** 0.5 * x.abs().sum(dim=1))


def check(got, want, inputs):
    """None, or a sentence that says what is wrong."""
    return within(got["y"], want["y"], want["bound"])


def check_bits(got, want, inputs):
    return same_bits(got["y"], want["y"])


def mine(gpu, x, *, threads=256):
    """A lane lists its launches. Its keyword-only parameters are knobs, which a sweep can set."""
    if threads % 32 or not 32 <= threads <= 1024:
        raise Unsupported("a block is 1 to 32 whole warps")
    rows, cols = x.shape
    y = Out("y", (rows,), torch.float32)
    return [Launch("starter.cu", "row_sum", grid=rows, block=threads, args=(x, y, cols))]


def stock(gpu, x):
    """A peer to race. Any callable will do: torch, Triton or a vendor's library."""
    y = Out("y", (len(x),), torch.float32)
    return [Call(lambda x, y: torch.sum(x, dim=1, out=y), args=(x, y))]


FAMILY = Family(
    shapes=[dict(rows=128, cols=4096)],
    validate=validate,
    inputs=inputs,
    reference=reference,
    check=check,
    fixtures={"whole numbers": Fixture(whole_numbers, check_bits)},
    lanes=dict(mine=mine, torch=stock),
    activations=("x",),  # what `mkbench exact --magnitudes` scales
)
