"""What NVML says of a card while it is being timed. What it cannot say is None."""

from collections.abc import Callable
from typing import Any

import pynvml

from mkbench.device.machine import BUSY_PERCENT
from mkbench.judge.health import HARDWARE_SLOWDOWN, POWER_BRAKE, POWER_CAP, THERMAL, Reading

# The bits of nvmlClocksEventReasons, less the one that means only that the card is idle.
_THROTTLES = {
    0x002: "application clocks",
    0x004: POWER_CAP,
    0x008: HARDWARE_SLOWDOWN,
    0x010: "sync boost",
    0x020: THERMAL,
    0x040: THERMAL,
    0x080: POWER_BRAKE,
    0x100: "display clocks",
}


class Monitor:
    """For a process that has a context on the card, and so is one of those that NVML lists."""

    def __init__(self, uuid: str) -> None:
        _ask(pynvml.nvmlInit)
        self._card = _ask(pynvml.nvmlDeviceGetHandleByUUID, uuid)

    def read(self) -> Reading:
        if self._card is None:
            return Reading()
        bits = _ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, self._card) or 0
        listed = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self._card)
        return Reading(
            sm_mhz=_ask(pynvml.nvmlDeviceGetClockInfo, self._card, pynvml.NVML_CLOCK_SM),
            memory_mhz=_ask(pynvml.nvmlDeviceGetClockInfo, self._card, pynvml.NVML_CLOCK_MEM),
            throttles=tuple(dict.fromkeys(name for bit, name in _THROTTLES.items() if bits & bit)),
            other_processes=len(listed) - 1 if listed else None,
        )

    def busy_neighbours(self) -> int | None:
        """Counts the machine's other busy GPUs, which share its power and its cooling."""
        own = None if self._card is None else _ask(pynvml.nvmlDeviceGetIndex, self._card)
        if own is None:
            return None
        others = (index for index in range(_ask(pynvml.nvmlDeviceGetCount) or 0) if index != own)
        cards = (_ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in others)
        loads = (_ask(pynvml.nvmlDeviceGetUtilizationRates, card) for card in cards if card)
        return sum(load.gpu >= BUSY_PERCENT for load in loads if load is not None)


def _ask(query: Callable[..., Any], *args: object) -> Any:
    try:
        return query(*args)
    except pynvml.NVMLError:
        return None
