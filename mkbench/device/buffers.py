"""Memory that the harness owns: several copies of a tensor, each with a guard at both ends."""

from collections.abc import Sequence

import torch
from torch import Tensor

GUARD_BYTES = 4096
_ALIGNMENT = 1024
_GUARD = 0xFF  # NaN in every float type, so that padding read and multiplied by zero still shows


class Buffer:
    def __init__(
        self,
        like: Tensor,
        device: torch.device,
        copies: int = 1,
        guard_bytes: int = GUARD_BYTES,
    ) -> None:
        """Takes the shape, strides and type of `like`, and not its values."""
        self.shape, self.strides, self.dtype = like.shape, like.stride(), like.dtype
        self.copies, self.nbytes = copies, span_bytes(like)
        aligned = guard_bytes or copies > 1
        self._pitch = self.nbytes + (-self.nbytes % _ALIGNMENT if aligned else 0) + guard_bytes
        size = guard_bytes + copies * self._pitch
        self._memory = torch.full((size,), _GUARD, dtype=torch.uint8, device=device)
        self._front = self._memory[:guard_bytes]
        self._slots = self._memory[guard_bytes:].view(copies, self._pitch)
        self.data = self._slots[:, : self.nbytes]  # [copies, bytes]

    def address(self, copy: int = 0) -> int:
        return self._slots.data_ptr() + copy % self.copies * self._pitch

    def tensor(self, copy: int = 0) -> Tensor:
        elements = self.data[copy % self.copies].view(self.dtype)
        return elements.as_strided(self.shape, self.strides)

    def broken_guard(self) -> str | None:
        """Which end was written, if any. The guards are mended, for the next lane's sake."""
        for end, guard in (("before", self._front), ("past", self._slots[:, self.nbytes :])):
            if (guard != _GUARD).any():
                guard.fill_(_GUARD)
                return f"{end} the {'start' if end == 'before' else 'end'}"
        return None


class InputBuffer(Buffer):
    def __init__(self, source: Tensor, device: torch.device, copies: int, guard_bytes: int) -> None:
        super().__init__(source, device, copies, guard_bytes)
        self.source = source  # kept alive, since buffers are shared by its identity
        span = source.detach().as_strided((self.nbytes // source.element_size(),), (1,))
        self._bytes = span.view(torch.uint8).to(device)
        self.data[:] = self._bytes

    def was_changed(self) -> bool:
        """The values are put back, for the next lane's sake."""
        changed = bool((self.data != self._bytes).any())
        if changed:
            self.data[:] = self._bytes
        return changed


def span_bytes(tensor: Tensor) -> int:
    """From its first element to its last, gaps included."""
    if tensor.numel() == 0:
        return 0
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def layout(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


def poison(buffer: Buffer, *, finite: bool) -> None:
    """NaN, or else a huge finite value, since fmaxf and comparisons swallow NaN."""
    if not finite:
        buffer.data.fill_(0xFF)
    elif buffer.dtype.is_floating_point:
        buffer.tensor().fill_(torch.finfo(buffer.dtype).max)
    else:
        buffer.data.fill_(0 if buffer.dtype == torch.bool else 0x7E)
