"""The read floor as a family of its own, so that it is checked and timed like any lane."""

from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from mkbench.device.buffers import span_bytes
from mkbench.engine.case import Case
from mkbench.runtime.plan import Plan
from mkbench.spec.family import Family, Fixture, Named
from mkbench.spec.gpu import Gpu
from mkbench.spec.steps import Launch, Out, Scratch, Step
from mkbench.spec.sweep import FLOOR, Variant

# The best of these depends on the size and the regime, so they are raced.
BLOCKS_PER_SM, LOADS_IN_FLIGHT = (1, 2, 4), (4, 8)
_THREADS = 256
# In a chain several of its launches read at once, and two on one copy would share it through L2.
_MOST_COPY_BYTES = 2 << 30


def _inputs(nbytes: int) -> Named:
    return dict(words=torch.randint(-(2**31), 2**31, (-(-nbytes // 16), 4), dtype=torch.int32))


def _reference(words: Tensor) -> Named:
    return dict(checksum=int(words.sum()) % 2**32)


def _check(got: Named, want: Named, inputs: Named) -> str | None:
    right = int(got["sums"].sum()) % 2**32 == want["checksum"]
    return None if right else "the checksum shows that some bytes were not read"


def _read(gpu: Gpu, words: Tensor, *, blocks_per_sm: int = 1, loads: int = 8) -> list[Step]:
    blocks = blocks_per_sm * gpu.sms
    sums = Out("sums", (blocks * _THREADS // 32,), torch.int32)
    args = (words, Scratch("zero", (1,), torch.int32), sums, len(words))
    launch = Launch(
        "floor.cu",
        f"read_floor<{loads}>",
        grid=blocks,
        block=_THREADS,
        args=args,
        pdl=gpu.capability >= 90,
        knobs=dict(blocks_per_sm=blocks_per_sm, loads=loads),
    )
    return [launch]


FAMILY = Family(
    shapes=[dict(nbytes=1 << 20)],
    inputs=_inputs,
    reference=_reference,
    check=_check,
    lanes={FLOOR: _read},
    on_device=True,
)


def floor_case(case: Case, on: torch.device) -> Case:
    """Makes as many bytes as the case's cold inputs have, before any lane repacks them."""
    tensors = case.tensors.values()
    cold = [tensor for tensor in tensors if not case.is_hot(tensor)] or tensors
    shape = dict(nbytes=max(16, sum(map(span_bytes, cold))))
    return Case(FAMILY, "random data", Fixture(_inputs), dict(shape), 0, on)


def copies_wanted(gpu: Gpu, nbytes: int) -> int:
    """Asks for a copy for each launch that may be resident, as far as memory allows."""
    return min(gpu.threads_per_sm // _THREADS, _MOST_COPY_BYTES // nbytes)


def floor_plans(case: Case, gpu: Gpu) -> list[Plan]:
    settings = product(BLOCKS_PER_SM, LOADS_IN_FLIGHT)
    variants = (Variant(FLOOR, dict(blocks_per_sm=each, loads=loads)) for each, loads in settings)
    return [case.plan(variant, Path(__file__).parent, gpu) for variant in variants]
