"""The floor's two kernels as families, so that they are checked and timed like any lane."""

from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from mkbench.engine.case import Case
from mkbench.record.traffic import Traffic
from mkbench.runtime.plan import Plan
from mkbench.spec.buffers import Out, Scratch
from mkbench.spec.family import Family, Fixture, Named
from mkbench.spec.gpu import Gpu
from mkbench.spec.steps import Launch, Step, Value
from mkbench.spec.sweep import FLOOR, Variant
from mkbench.spec.templates import instance

# The best of these depends on the size and the regime, so they are raced.
READ_KNOBS: list[dict[str, Value]] = [
    dict(blocks_per_sm=blocks, loads=loads) for blocks, loads in product((1, 2, 4), (4, 8))
]
MOVE_KNOBS: list[dict[str, Value]] = [
    dict(blocks_per_sm=blocks, loads=loads, early=early)
    for (blocks, loads), early in product(((1, 4), (1, 8), (2, 8), (4, 8)), (True, False))
]
# Of the cold bytes. An output of no more goes to L2, and can hide behind the next launch's reads.
HIDDEN_WRITES = 1 / 8
_THREADS, _WORD_BYTES = 256, 16
# In a chain several of its launches read at once, and two on one copy would share it through L2.
_MOST_COPY_BYTES = 2 << 30


def _word_count(nbytes: int) -> int:
    return max(1, -(-nbytes // _WORD_BYTES))


def _random_words(nbytes: int) -> Tensor:
    return torch.randint(-(2**31), 2**31, (_word_count(nbytes), 4), dtype=torch.int32)


def _inputs(nbytes: int) -> Named:
    return dict(words=_random_words(nbytes))


def _move_inputs(cold: int, hot: int, written: int) -> Named:
    return dict(
        words=_random_words(cold), hot_words=_random_words(hot), to_write=_word_count(written)
    )


def _reference(words: Tensor, hot_words: Tensor | None = None) -> Named:
    read = (each for each in (words, hot_words) if each is not None)
    return dict(checksum=sum(int(each.sum()) for each in read) % 2**32)


def _check(got: Named, want: Named, inputs: Named) -> str | None:
    right = int(got["sums"].sum()) % 2**32 == want["checksum"]
    return None if right else "the checksum shows that some bytes were not read"


def _move_check(got: Named, want: Named, inputs: Named) -> str | None:
    written = got["written"]
    indices = torch.arange(len(written), dtype=torch.int32, device=written.device)
    if (written != indices[:, None]).any():
        return "some bytes were not written"
    return _check(got, want, inputs)


def _sums(blocks: int) -> Out:
    return Out("sums", (blocks * _THREADS // 32,), torch.int32)


def _read(gpu: Gpu, words: Tensor, *, blocks_per_sm: int = 1, loads: int = 8) -> list[Step]:
    blocks, knobs = blocks_per_sm * gpu.sms, dict(blocks_per_sm=blocks_per_sm, loads=loads)
    args = (words, Scratch("zero", (1,), torch.int32), _sums(blocks), len(words))
    kernel, pdl = instance("read_floor", loads), gpu.has_pdl
    return [Launch("floor.cu", kernel, blocks, _THREADS, args, pdl=pdl, knobs=knobs)]


def _move(
    gpu: Gpu,
    words: Tensor,
    hot_words: Tensor,
    to_write: int,
    *,
    blocks_per_sm: int = 1,
    loads: int = 8,
    early: bool = True,
) -> list[Step]:
    blocks, written = blocks_per_sm * gpu.sms, Out("written", (to_write, 4), torch.int32)
    knobs = dict(blocks_per_sm=blocks_per_sm, loads=loads, early=early)
    args = (words, hot_words, written, _sums(blocks), len(words), len(hot_words), to_write)
    kernel, pdl = instance("move_floor", loads, early), gpu.has_pdl
    return [Launch("floor.cu", kernel, blocks, _THREADS, args, pdl=pdl, knobs=knobs)]


FAMILY = Family(
    shapes=[dict(nbytes=1 << 20)],
    inputs=_inputs,
    reference=_reference,
    check=_check,
    lanes={FLOOR: _read},
    on_device=True,
)
MOVE_FAMILY = Family(
    shapes=[dict(cold=1 << 20, hot=0, written=1 << 20)],
    inputs=_move_inputs,
    reference=_reference,
    check=_move_check,
    lanes={FLOOR: _move},
    hot=("hot_words",),
    on_device=True,
)


def floor_traffic(needed: Traffic) -> Traffic:
    """Leaves out what a kernel could hide behind its cold reads. A slow floor would flatter it."""
    hot = needed.hot if needed.hot > needed.cold else 0
    written = needed.written if hot or needed.written > HIDDEN_WRITES * needed.cold else 0
    return Traffic(needed.cold, hot, written)


def floor_case(traffic: Traffic, on: torch.device) -> Case:
    """Makes the inputs of the kernel that moves these bytes."""
    moves = traffic.hot or traffic.written
    family, shape = (MOVE_FAMILY, vars(traffic)) if moves else (FAMILY, dict(nbytes=traffic.cold))
    return Case(family, "random data", Fixture(family.inputs), dict(shape), 0, on)


def copies_wanted(gpu: Gpu, nbytes: int) -> int:
    """Asks for a copy for each launch that may be resident, as far as memory allows."""
    return min(gpu.threads_per_sm // _THREADS, _MOST_COPY_BYTES // nbytes)


def floor_plans(case: Case, gpu: Gpu) -> list[Plan]:
    settings = MOVE_KNOBS if case.family is MOVE_FAMILY else READ_KNOBS
    return [case.plan(Variant(FLOOR, knobs), Path(__file__).parent, gpu) for knobs in settings]
