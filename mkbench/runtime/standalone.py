"""Runs a plan on the caller's own tensors, with no harness around it."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from types import SimpleNamespace
from typing import Any

import torch
from cuda.bindings import driver as cu
from torch import Tensor

from mkbench.runtime.binding import Upload
from mkbench.runtime.card import TEMPORARY_BYTES, Card
from mkbench.runtime.driver import checked
from mkbench.runtime.program import Program
from mkbench.runtime.relaunch import Relaunch, needs_only_addresses
from mkbench.runtime.slots import Slots
from mkbench.spec.buffers import InOut, Out, Scratch
from mkbench.spec.family import once_per_input
from mkbench.spec.steps import Call, Launch, Step

_C: Any = torch._C
_empty_on_gpu, _address = _C._dynamo.guards._empty_strided_cuda, Tensor.data_ptr
_CPU = torch.device("cpu")
_NO_GPU = SimpleNamespace(memory=_CPU, stream_handle=int)  # all that Calls ask of a launcher


class Runner:
    """A program for tensors that are laid out as those which it was planned with.

    Scratch that lasts belongs to one stream, and in a graph to one stream of that graph. So no two
    launches that may run at once share it.
    """

    def __init__(self, program: Program, given: Sequence[Tensor], card: Card | None) -> None:
        """The card, if there is one, must be current."""
        self._program, self._card, self._lock = program, card, threading.Lock()
        self._key = object()  # for its replays, which must not keep its weights alive
        self._device = card.device if card else _CPU
        self._slots = slots = Slots(program.plan, given)
        self.made = [t if t.device == self._device else _moved(t, self._device) for t in slots.made]
        self._nothing = torch.empty(0, dtype=torch.uint8)  # in a slot that is not used
        self._lasting: dict[int, Tensor] = {}  # by the stream, outside graphs
        self._steady: dict[int, tuple[int, ...]] = {}  # likewise, the addresses of its own memory
        self._is_large = slots.temporary_bytes > TEMPORARY_BYTES
        self._quick: list[Relaunch] = []
        values = {step: program.values.get(step, []) for step in program.plan.steps}
        shaped = (allocated(out, torch.device("meta")) for out in slots.outs)
        self.forms = [(tuple(each.shape), each.stride(), each.dtype) for each in shaped]
        if (
            card
            and not slots.started
            and all(needs_only_addresses(*each) for each in values.items())
        ):
            self._quick = [
                Relaunch(step, card.modules.function(program.cubins[step]), values[step], slots)
                for step in program.plan.steps
                if isinstance(step, Launch)
            ]

    def __call__(
        self, given: list[Tensor], late: float = 0, fresh: bool = False, forms: Any = None
    ) -> list[Tensor]:
        """Queues the steps on torch's current stream, and returns the outputs that it allocated.

        Those are the Outs, then the InOuts of the lane's own, and then what its Calls return. They
        may have other `forms` of the same bytes, where the steps are plain launches.

        With PDL a kernel may read its weights while the launch before it still runs. So the first
        step has PDL only in a graph, and not if that launch wrote an input, which is `fresh`.
        """
        card = self._card
        # Each private call of torch's here saves microseconds of host time.
        if not (card and self._quick and _C._cuda_getDevice() == card.index):
            return self._run_with_care(given, late, fresh, forms)
        stream = _C._cuda_getCurrentRawStream(card.index)
        outs = [*starmap(_empty_on_gpu, forms or self.forms)]
        addresses = (*map(_address, given + outs),)
        with card.lock:
            if (capturing := _C._cuda_isCurrentStreamCapturing()) or self._is_large:
                self._launch_once(card, addresses, late, stream, capturing, fresh)
            else:
                replay = card.replays.ready.get(key := (self._key, stream, late, addresses))
                if not replay or replay():
                    self._launch_and_count(card, key, addresses, late, stream)
        return outs

    def _launch_once(
        self, card: Card, own: Sequence[int], late: float, stream: int, capturing: bool, fresh: bool
    ) -> None:
        """Takes its temporary scratch from torch, which in a graph is from that graph's pool."""
        with card.entered():
            lasting = self._lasting_for(stream, capturing)
            temporary = torch.empty(
                self._slots.temporary_bytes, dtype=torch.uint8, device=card.device
            )
            addresses = (*own, *map(_address, (*self.made, temporary, lasting)))
            self._launch(card, addresses, late, capturing and not fresh, stream)

    def _launch_and_count(
        self, card: Card, key: Hashable, own: Sequence[int], late: float, stream: int
    ) -> None:
        if stream not in self._steady:
            with card.entered():
                temporary = card.temporary(stream) if self._slots.temporary_bytes else self._nothing
                held = (*self.made, temporary, self._lasting_for(stream, False))
            self._steady[stream] = (*map(_address, held),)
        addresses = (*own, *self._steady[stream])
        self._launch(card, addresses, late, False, stream)
        if card.replays.is_due(key):
            with card.entered():
                card.replays.add(key, stream, partial(self._launch, card, addresses, late, False))

    def _launch(
        self, card: Card, addresses: Sequence[int], late: float, pdl: bool, stream: int
    ) -> None:
        for launch in self._quick:
            if launch(addresses, late, stream, pdl):
                with card.entered():  # as a thread must that has yet to use CUDA
                    checked((cu.CUresult(launch(addresses, late, stream, pdl)),))
            pdl = True

    def _run_with_care(
        self, given: list[Tensor], late: float, fresh: bool, forms: Any
    ) -> list[Tensor]:
        """Runs on another GPU than the current one, or with steps of any kind."""
        if not (card := self._card):
            with self._lock:
                return self._bind_and_run(given, self._lasting_for(0, False), False, None)
        with card.entered():
            if self._quick:
                return self(given, late, fresh, forms)
            stream, capturing = (
                card.modules.stream_handle(),
                torch.cuda.is_current_stream_capturing(),
            )
            upload = partial(_upload, card, stream) if capturing else None
            with self._lock:
                lasting = self._lasting_for(stream, capturing)
                return self._bind_and_run(given, lasting, capturing and not fresh, upload)

    def _lasting_for(self, stream: int, capturing: bool) -> Tensor:
        if self._card and capturing:
            return self._in_graph(self._card, stream)
        if stream not in self._lasting:
            self._lasting[stream] = self._zeros(stream)
        return self._lasting[stream]

    def _in_graph(self, card: Card, stream: int) -> Tensor:
        if not (self._slots.lasting_bytes or self.made):
            return self._nothing
        kept = card.memory.of_graph(stream)  # with `self` in it, which holds the packed weights
        if (self, stream) not in kept:
            kept[self, stream] = self._zeros(stream)
        return kept[self, stream]  # type: ignore[no-any-return]

    def _zeros(self, stream: int) -> Tensor:
        if (nbytes := self._slots.lasting_bytes) and self._card:
            return self._card.memory.holding(nbytes, stream)
        return torch.zeros(nbytes, dtype=torch.uint8, device=_CPU)

    def _bind_and_run(
        self, given: list[Tensor], lasting: Tensor, pdl: bool, upload: Upload | None
    ) -> list[Tensor]:
        """Runs steps of any kind, with more host time."""
        slots, started = self._slots, len(self._slots.started)
        outs = [allocated(out, self._device) for out in slots.outs]
        outs += [each.clone() for each in self.made[:started]]
        temporary = torch.empty(slots.temporary_bytes, dtype=torch.uint8, device=self._device)
        memory = [*given, *outs, *self.made[started:], temporary, lasting]

        def place_of(arg: Any, step: Step) -> _Place | None:
            where = slots.of(arg)
            return where and _Place(memory[where.slot], where.offset, arg)

        on: Any = self._card.modules if self._card else _NO_GPU
        bound = self._program.bind(place_of, on, upload, first_has_pdl=pdl)
        bound.set_up()
        for step in self._program.plan.steps:
            with torch.no_grad():
                result: Any = bound.steps[step](0)()
            if isinstance(step, Call) and step.returned:
                outs += result if isinstance(result, tuple | list) else [result]
        return outs


@dataclass(frozen=True)
class _Place:
    """A buffer's part of an allocation."""

    within: Tensor
    offset: int
    buffer: Tensor | Out | InOut | Scratch
    changes: bool = True

    def address(self, copy: int = 0) -> int:
        return self.within.data_ptr() + self.offset

    def tensor(self, copy: int = 0) -> Tensor:
        within, like = self.within, getattr(self.buffer, "tensor", self.buffer)
        if isinstance(like, Out):
            return within
        start = int(within.storage_offset()) * within.element_size() + self.offset
        form: Any = (like.shape, like.stride()) if isinstance(like, Tensor) else (like.shape,)
        view = torch.empty(0, dtype=like.dtype, device=within.device)
        return view.set_(within.untyped_storage(), start // like.dtype.itemsize, *form)


def allocated(out: Out | InOut, device: torch.device) -> Tensor:
    if isinstance(out, InOut) or out.strides is None:
        return torch.empty(out.shape, dtype=out.dtype, device=device)
    return torch.empty_strided(out.shape, out.strides, dtype=out.dtype, device=device)


def _upload(card: Card, stream: int, data: bytes) -> Tensor:
    """Puts a table of addresses on the GPU, for as long as the graph that is being captured."""
    table = card.memory.holding(data, stream)
    card.memory.of_graph(stream)[id(table)] = table
    return table


@once_per_input
def _moved(made: Tensor, device: torch.device) -> Tensor:
    """Copies a tensor that a lane made on the CPU, once for all the plans that have it."""
    moved = torch.empty_strided(made.shape, made.stride(), dtype=made.dtype, device=device)
    return moved.copy_(made)
