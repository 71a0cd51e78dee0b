"""y = 2x at a pace that the tests set: in pace.py for a commit, or with files for one run."""

import os
import time
from pathlib import Path

import pace
import torch

from mkbench import Call, Family, Out, close

# Read once by each worker: the pace of each run in turn, as a noisy machine might have it.
script = Path("paces")
PACES = script.read_text().split() if script.exists() else []
if PACES:
    script.write_text(" ".join(PACES[1:]))


def double(x, y, ms):
    torch.mul(x, pace.FACTOR, out=y)
    if len(x) > 8 and Path("stall").exists():
        Path("stalled").write_text(str(os.getpid()))
        while Path("stall").exists():
            time.sleep(0.05)
    time.sleep(ms / 1000)


def sleeps(gpu, x, *, turn=0):
    ms = float(PACES[0].split(",")[turn]) if PACES else pace.MS
    return [Call(double, args=(x, Out("y", x.shape, x.dtype), ms))]


FAMILY = Family(
    shapes=[dict(n=8)],
    inputs=lambda n: dict(x=torch.randn(n)),
    reference=lambda x: dict(y=x.double() * 2),
    check=lambda got, want, inputs: close(got["y"], want["y"], atol=1e-4),
    lanes=dict(sleeps=sleeps),
)
