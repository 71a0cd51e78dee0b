"""y = 2x from `Call` lanes, most of them faulty on purpose."""

import itertools
import os
import signal
import subprocess
import time
from pathlib import Path

import torch
from torch.testing import assert_close

from mkbench import Call, Family, Lane, Out, Scratch, Unsupported, close

print("a family may print")


def inputs(n):
    return dict(x=torch.randn(n))


def double(x, y):
    torch.mul(x, 2, out=y)


def lane_of(function, *more):
    def lane(gpu, x):
        return [Call(function, args=(x, Out("y", x.shape, x.dtype), *more))]

    return lane


def sleeps(gpu, x, *, ms=20, most=100):
    if ms > most:
        raise Unsupported(f"[bold]at most {most} ms[/bold]")
    return lane_of(lambda x, y: (double(x, y), time.sleep(ms / 1000)))(gpu, x)


def clamps(gpu, x, *, ksr=8):
    return [Call(double, args=(x, Out("y", x.shape, x.dtype)), knobs=dict(ksr=min(ksr, 4)))]


def changes_a_listed_input(gpu, x):
    args, knobs = ([x], Out("y", x.shape, x.dtype)), dict(best=torch.ones(3).argmin())
    return [Call(lambda xs, y: changes_its_input(xs[0], y), args=args, knobs=knobs)]


def skips_the_last(x, y):
    double(x[:-1], y[:-1])


def one_nan(x, y):
    double(x, y)
    y[1] = float("nan")


def maximum_with_old_output(x, y):
    torch.fmax(2 * x, y, out=y)


def writes_past_the_end(x, y):
    double(x, y)
    y.as_strided((len(y) + 1,), (1,))[-1] = 0


def changes_its_input(x, y):
    double(x, y)
    x[0] += 1


def keeps_its_first_answer(x, y, kept):
    if not kept.any():
        double(x, kept[: len(x)])
    y.copy_(kept[: len(x)])


def jitters(x, y):
    y.copy_(2 * x + torch.rand_like(x) * 1e-5)


def goes_wrong_when_timed(x, y, count):
    count += 1
    y.copy_(2 * x + (count > 15))


def slips_once(x, y, launches=itertools.count(1)):  # noqa: B008
    y.copy_(2 * x + 1e-5 * (next(launches) == 50))


def strays_once_when_timed(x, y, count):
    count += 1
    (writes_past_the_end if count == 30 else double)(x, y)


def raises(x, y):
    Path("/no/such/folder/data.bin").read_bytes()


def crashes(x, y):
    os.kill(os.getpid(), signal.SIGSEGV)


def hangs_beyond_8(x, y):
    double(x, y)
    if len(x) > 8:
        Path("hanging").write_text(str(os.getpid()))
        time.sleep(50)


def starts_a_child_and_hangs(x, y):
    if len(x) > 8:
        subprocess.Popen(["sleep", "50"])
    hangs_beyond_8(x, y)


PLAIN = (
    *(skips_the_last, one_nan, maximum_with_old_output, writes_past_the_end, changes_its_input),
    *(jitters, slips_once, raises, crashes, hangs_beyond_8, starts_a_child_and_hangs),
)
FAMILY = Family(
    shapes=[dict(n=8)],
    inputs=inputs,
    reference=lambda x: dict(y=x.double() * 2),
    check=lambda got, want, inputs: close(got["y"], want["y"], atol=1e-4),
    lanes=dict(
        torch=lane_of(double),
        sleeps=sleeps,
        clamps=clamps,
        changes_a_listed_input=changes_a_listed_input,
        asserts=Lane(
            lane_of(one_nan), check=lambda got, want, _: assert_close(got["y"].double(), want["y"])
        ),
        keeps_its_first_answer=lane_of(keeps_its_first_answer, Scratch("kept", 64, torch.float32)),
        goes_wrong_when_timed=lane_of(goes_wrong_when_timed, Scratch("count", 1, torch.int32)),
        strays_once_when_timed=lane_of(strays_once_when_timed, Scratch("count", 1, torch.int32)),
        admits_jitter=Lane(lane_of(jitters), deterministic=False),
        triples=Lane(lane_of(lambda x, y: y.copy_(3 * x)), reference=lambda x: dict(y=3 * x)),
        **{function.__name__: lane_of(function) for function in PLAIN},
    ),
)
