"""The background of `mkbench overlap`. It stands for a routed expert layer."""

from dataclasses import replace

import torch
from torch import Tensor

from mkbench import Call, Gpu, Launch, Out, Step, Unsupported
from mkbench.engine.timing import floor
from mkbench.spec.family import Named

THREADS = 256  # as in stream.cu
STAGE_BYTES = 16 * THREADS
MAX_STAGES = 16  # 64 KiB in flight on each SM is more than DRAM's latency calls for
MAX_MEGABYTES = 16384
MAX_WAVES = 1000


def validate(megabytes: int) -> None:
    if not 1 <= megabytes <= MAX_MEGABYTES:
        raise ValueError(f"megabytes must be from 1 to {MAX_MEGABYTES}")


def inputs(megabytes: int) -> Named:
    return floor.FAMILY.inputs(megabytes << 20)


def read(gpu: Gpu, words: Tensor, *, shared: float = 0.75, waves: int = 1) -> list[Step]:
    """Each block holds the fraction `shared` of an SM's shared memory."""
    shared_bytes = int(shared * gpu.shared_per_sm) - gpu.shared_reserved
    if gpu.capability < 80:
        raise Unsupported(f"its copies need sm_80 or later, and this is {gpu.arch}")
    if not STAGE_BYTES <= shared_bytes <= gpu.shared_per_block:
        room = f"{STAGE_BYTES} to {gpu.shared_per_block} bytes"
        raise Unsupported(f"shared is a fraction, for {room}")
    if not 1 <= waves <= MAX_WAVES:
        raise Unsupported(f"waves is from 1 to {MAX_WAVES}")
    blocks = waves * gpu.sms
    launch = Launch(
        "stream.cu",
        f"stream<{min(shared_bytes // STAGE_BYTES, MAX_STAGES)}>",
        grid=blocks,
        block=THREADS,
        args=(words, Out("sums", (blocks * THREADS // 32,), torch.int32), len(words)),
        shared_bytes=shared_bytes,
        carveout=100,  # or what it leaves would be L1, and no use to another block
    )
    return [launch]


def stock(gpu: Gpu, words: Tensor) -> list[Step]:
    def add(words: Tensor, sums: Tensor) -> None:
        torch.sum(words.view(1, -1), dim=1, dtype=torch.int32, out=sums)

    return [Call(add, args=(words, Out("sums", (1,), torch.int32)))]


FAMILY = replace(
    floor.FAMILY,
    shapes=[dict(megabytes=256)],
    validate=validate,
    inputs=inputs,
    lanes=dict(read=read, torch=stock),
)
