"""Memory that the harness owns: guarded copies of a tensor, and the arena that they move in."""

import random
from collections.abc import Sequence
from enum import Enum

import torch
from torch import Tensor

from mkbench.device.rows import Rows

GUARD_BYTES = 4096
ALIGNMENT = 1024
_WIDEST_GUARD_BYTES = 16 << 20
_GUARD = 0xFF  # NaN in every float type, so that padding read and multiplied by zero still shows
_ENDS = ("before the start", "past the end")


class Poison(Enum):
    """What a launch finds in memory that it must write before it reads. The value is one word."""

    NAN = 0xFFFFFFFF
    HUGE = 0x7B7B7B7B  # finite in fp32, bf16 and f16, since fmaxf and comparisons swallow NaN
    ZERO = 0  # only to find out why a launch failed


class Buffer:
    """Several copies of a tensor, each with a guard at both ends."""

    def __init__(self, like: Tensor, device: torch.device, copies: int, guard_bytes: int) -> None:
        """Takes the shape, strides, type and misalignment of `like`, and not its values."""
        self.shape, self.strides, self.dtype = like.shape, like.stride(), like.dtype
        self.copies, self.nbytes = copies, span_bytes(like)
        self.misalignment = _offset_bytes(like)
        self._front_bytes = guard_bytes + self.misalignment
        aligned = guard_bytes or copies > 1
        self._pitch = (_aligned(self.nbytes) if aligned else self.nbytes) + guard_bytes
        self.size = self._front_bytes + copies * self._pitch
        self.is_dense = like.nbytes == self.nbytes
        _write(self.moved_to(torch.empty(self.size, dtype=torch.uint8, device=device)))

    def moved_to(self, memory: Tensor) -> list[Rows]:
        """Lives in these `size` bytes from now on, and gives the rows that must be written there.

        Only an input takes its values along.
        """
        self.point_at(memory)
        return self.fresh()

    def point_at(self, memory: Tensor) -> None:
        """Takes these bytes as they are, for its guards and its copies."""
        self.memory, self._start = memory, memory.data_ptr() + self._front_bytes
        self.data = self.holding(0).view()  # [copies, bytes]

    @property
    def changes(self) -> bool:
        return True

    def holding(self, contents: Tensor | int) -> Rows:
        """Gives its copies, as rows that should hold these contents."""
        return Rows(self.memory, self._front_bytes, self.nbytes, self.copies, self._pitch, contents)

    def kept(self) -> list[Rows]:
        """Gives the rows that no launch may change."""
        return self._guards(_GUARD)

    def fresh(self) -> list[Rows]:
        """Gives the rows as a first launch must find them."""
        return self.kept()

    def restore(self) -> None:
        _write(self.fresh())

    def fill_guards(self, byte: int) -> None:
        _write(self._guards(byte))

    def address(self, copy: int = 0) -> int:
        return self._start + copy % self.copies * self._pitch

    def tensor(self, copy: int = 0) -> Tensor:
        elements = self.data[copy % self.copies].view(self.dtype)
        return elements.as_strided(self.shape, self.strides)

    def element_bytes(self, span: Tensor) -> Tensor:
        """Views the bytes of one copy's elements, without those that lie between them."""
        size = self.dtype.itemsize
        return span.as_strided((*self.shape, size), (*(size * each for each in self.strides), 1))

    def has_written_gaps(self) -> bool:
        return False

    def broken_guard(self) -> str | None:
        """Says which end was written, if any, and mends the guards for the next lane."""
        for end, guard in zip(_ENDS, self._guards(_GUARD), strict=True):
            if guard.differ():
                self.fill_guards(_GUARD)
                return end
        return None

    def _guards(self, byte: int) -> list[Rows]:
        memory, front, nbytes, pitch = self.memory, self._front_bytes, self.nbytes, self._pitch
        backs = Rows(memory, front + nbytes, pitch - nbytes, self.copies, pitch, byte)
        return [Rows(memory, 0, front, 1, front, byte), backs]


class OutputBuffer(Buffer):
    """One copy, in which the gaps that strides leave between the elements are guards too."""

    def __init__(self, like: Tensor, device: torch.device, guard_bytes: int) -> None:
        self._has_gaps = bool(guard_bytes) and like.nbytes < span_bytes(like)
        self._between: Tensor | int = _GUARD
        if guard_bytes and (self._has_gaps or like.storage_offset()):  # a slice of a larger buffer
            around = max([int(like.storage_offset()), *like.stride()]) * like.element_size()
            guard_bytes = _aligned(min(max(guard_bytes, around), _WIDEST_GUARD_BYTES))
        super().__init__(like, device, 1, guard_bytes)

    def fresh(self) -> list[Rows]:
        return [*self.kept(), *[self.holding(self._between)] * self._has_gaps]

    def has_written_gaps(self) -> bool:
        return self._has_gaps and bool(self._written_gaps().any())

    def broken_guard(self) -> str | None:
        if self._has_gaps and (written := self._written_gaps()).any():
            first = int(written.byte().argmax()) // self.dtype.itemsize
            self.restore()
            return f"between the elements, first at offset {first},"
        return super().broken_guard()

    def _written_gaps(self) -> Tensor:
        written: Tensor = (self.data != self._between)[0]
        self.element_bytes(written).fill_(False)
        return written


class InOutBuffer(OutputBuffer):
    """An output that starts from given contents, which its gaps must keep."""

    def __init__(self, values: Tensor, source: Tensor, guard_bytes: int) -> None:
        self.source, self.values = source, values
        super().__init__(source, values.device, guard_bytes)

    def start_from(self, contents: Tensor) -> Rows:
        """Gives the rows that must be written."""
        self._between = contents[None]
        return self.holding(self._between)

    def moved_to(self, memory: Tensor) -> list[Rows]:
        self.point_at(memory)
        return [*self.kept(), self.start_from(self.values)]

    def tensor(self, copy: int = 0) -> Tensor:
        return super().tensor().data  # whose version counter misses the harness's writes


class InputBuffer(Buffer):
    # Whether torch's version counter misses new contents, as it does those that a kernel writes.
    hides_writes = False

    def __init__(self, source: Tensor, device: torch.device, copies: int, guard_bytes: int) -> None:
        self.source = source  # kept alive, since buffers are shared by its identity
        self.values = bytes_of(source, device)
        self.held = self.values[None]  # [contents, bytes], which the copies hold in turn
        super().__init__(source, device, copies, guard_bytes)

    def tensor(self, copy: int = 0) -> Tensor:
        return super().tensor(copy).data if self.hides_writes else super().tensor(copy)

    @property
    def changes(self) -> bool:
        return self.hides_writes

    def hold(self, contents: Tensor) -> Rows:
        """Takes other contents at the same addresses, and gives the rows that must be written."""
        self.held = contents
        return self.holding(contents)

    def kept(self) -> list[Rows]:
        return [*super().kept(), self.holding(self.held)]

    def was_changed(self) -> bool:
        """Says whether the values were changed, and puts them back for the next lane."""
        if changed := (rows := self.holding(self.held)).differ():
            rows.write()
        return changed


class Arena:
    """One stretch of memory in which every lane's buffers take turns, at random places."""

    def __init__(self, device: torch.device, slack_bytes: int, seed: object) -> None:
        self._device, self._slack_bytes = device, slack_bytes
        self._random = random.Random(repr(seed))
        self._memory = torch.empty(0, dtype=torch.uint8, device=device)

    def scatter(self, sizes: Sequence[int]) -> list[Tensor]:
        """Finds a place for each size, in random order with random gaps. Earlier places lapse."""
        needed = sum(map(_aligned, sizes))
        if needed + self._slack_bytes // 2 > len(self._memory):
            size = needed + self._slack_bytes
            self._memory = torch.empty(size, dtype=torch.uint8, device=self._device)
        free = (len(self._memory) - needed) // ALIGNMENT
        gaps = sorted(self._random.randint(0, free) * ALIGNMENT for _ in sizes)
        order = self._random.sample(range(len(sizes)), len(sizes))
        starts, used = {}, 0
        for index, gap in zip(order, gaps, strict=True):
            starts[index] = gap + used
            used += _aligned(sizes[index])
        return [self._memory[starts[i] : starts[i] + size] for i, size in enumerate(sizes)]


def _write(some: Sequence[Rows]) -> None:
    for rows in some:
        rows.write()


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def span_bytes(tensor: Tensor) -> int:
    """Counts the bytes from a tensor's first element to its last, gaps included."""
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def bytes_of(tensor: Tensor, device: torch.device) -> Tensor:
    """Gives a tensor's bytes, gaps included. They are a copy only on another device."""
    return _span(tensor).view(torch.uint8).to(device)


def _span(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((span_bytes(tensor) // tensor.element_size(),), (1,))


def _offset_bytes(tensor: Tensor) -> int:
    """Says how far past an aligned address a view begins, since every storage begins at one."""
    return int(tensor.storage_offset()) * tensor.element_size() % ALIGNMENT


def clone_with_gaps(tensor: Tensor, device: torch.device | None = None) -> Tensor:
    """Copies a tensor and, unlike Tensor.clone, keeps any strides and its misalignment."""
    span, lead = _span(tensor), _offset_bytes(tensor) // tensor.element_size()
    copy = span.new_empty(lead + len(span), device=device)
    copy[lead:] = span
    return copy.as_strided(tensor.shape, tensor.stride(), lead)


def poison(buffer: Buffer, kind: Poison) -> None:
    if kind is Poison.HUGE and buffer.dtype.is_floating_point:
        buffer.tensor().fill_(torch.finfo(buffer.dtype).max)
    else:
        is_flag = kind is Poison.HUGE and buffer.dtype == torch.bool
        elements = buffer.data if buffer.is_dense else buffer.element_bytes(buffer.data[0])
        elements.fill_(0 if is_flag else kind.value & 0xFF)
