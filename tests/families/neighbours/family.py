"""y = 2x in `ms` milliseconds, by lanes that differ in how they take company."""

import os
import threading
import time

import torch

from mkbench import Call, Family, Out, Unsupported, close

ONE_AT_A_TIME, FREE_AT, BUSY = threading.Lock(), [0], []


def sleep(x, y, ms):
    BUSY.append(y)
    torch.mul(x, 2, out=y)
    time.sleep(ms / 1000)
    BUSY[:] = [each for each in BUSY if each is not y]


def queue(x, y, ms):
    with ONE_AT_A_TIME:
        time.sleep(max(0, FREE_AT[0] - time.perf_counter()))  # a virtual clock sees no lock
        sleep(x, y, ms)
        FREE_AT[0] = time.perf_counter()


def in_company(act):
    def run(x, y, ms):
        sleep(x, y, ms)
        if BUSY:
            act(y)

    return run


def lane(run, most_ms=1000):
    def steps(gpu, x, ms):
        if ms > most_ms:
            raise Unsupported("too long")
        return [Call(run, args=(x, Out("y", x.shape, x.dtype), ms))]

    return steps


FAMILY = Family(
    shapes=[dict(ms=4), dict(ms=6)],
    inputs=lambda ms: dict(x=torch.randn(8), ms=ms),
    reference=lambda x: dict(y=x.double() * 2),
    check=lambda got, want, inputs: close(got["y"], want["y"], atol=1e-4),
    lanes=dict(
        hides=lane(sleep),
        queues=lane(queue),
        slips=lane(in_company(torch.Tensor.neg_)),
        tramples=lane(in_company(lambda y: BUSY[0].zero_())),
        dies=lane(in_company(lambda y: os.abort())),
        short=lane(sleep, most_ms=5),
    ),
)
