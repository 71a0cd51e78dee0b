"""y = 2x, which is quickest at width = n. The rule always picks 2."""

import time
from dataclasses import replace

import torch

from mkbench import Call, Family, Out, Unsupported, close, tuned


def double(x, y, ms):
    torch.mul(x, 2, out=y)
    time.sleep(ms / 1000)


def ruled(gpu, x, *, width="auto"):
    if width == "auto":
        measured_on = replace(gpu, name="CPU", sms=None)  # a CPU run plans for a nominal GPU
        width = tuned("table.json", measured_on, n=len(x)).get("width", 2)
    if width > 8:
        raise Unsupported("width is at most 8")
    args = (x, Out("y", x.shape, x.dtype), 1 if width == len(x) else 8)
    return [Call(double, args=args, knobs=dict(width=width))]


def fixed(gpu, x, *, ms=1):
    return [Call(double, args=(x, Out("y", x.shape, x.dtype), ms))]


FAMILY = Family(
    shapes=[dict(n=4)],
    inputs=lambda n: dict(x=torch.randn(n)),
    reference=lambda x: dict(y=x.double() * 2),
    check=lambda got, want, inputs: close(got["y"], want["y"], atol=1e-4),
    lanes=dict(ruled=ruled, fixed=fixed),
)
