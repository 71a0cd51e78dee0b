"""What this machine has: a GPU or the reason for none, its software, its health and other users."""

import importlib.metadata
import platform
import time
import warnings
from collections.abc import Callable
from typing import Any

import pynvml
import torch
from cuda.bindings import driver

import mkbench
from mkbench.judge.health import HARDWARE_SLOWDOWN, POWER_BRAKE, POWER_CAP, THERMAL, Reading
from mkbench.runtime.nvrtc import nvrtc_version

BUSY_PERCENT = 10
_CUPY_PACKAGES = ("cupy-cuda13x", "cupy")
_BUSY_READINGS = 5
_BUSY_INTERVAL_S = 0.3  # NVML averages utilisation over a sixth of a second or more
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


def why_no_gpu() -> str | None:
    if not _start_nvml():
        return "no NVIDIA driver is loaded"
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is a build without CUDA"
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return None
    if complaints:
        return str(complaints[0].message).partition("\n")[0]
    return "CUDA sees no device (is CUDA_VISIBLE_DEVICES set?)"


def gpu_uuid() -> str:
    return f"GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"


def why_busy(*, alone: bool) -> str | None:
    """Says why the card is busy, if it is. Call it before this process has work there."""
    _start_nvml()
    try:
        card = pynvml.nvmlDeviceGetHandleByUUID(gpu_uuid())
        for _ in range(_BUSY_READINGS):
            if not (reason := (alone and _other_processes(card)) or _load(card)):
                return None
            time.sleep(_BUSY_INTERVAL_S)
    except pynvml.NVMLError:  # a MIG slice reports no utilisation
        return None
    return reason


def _load(card: Any) -> str | None:
    load = pynvml.nvmlDeviceGetUtilizationRates(card).gpu
    return f"another process keeps the GPU {load}% busy" if load >= BUSY_PERCENT else None


def _other_processes(card: Any) -> str | None:
    """Looks for other processes by count, since a container's ids are not those of NVML."""
    if not (listed := _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, card)):
        return None
    device = driver.cuDeviceGet(torch.cuda.current_device())[1]
    own = bool(driver.cuDevicePrimaryCtxGetState(device)[2])  # importing the family may open one
    if len(listed) <= own:
        return None
    return f"the GPU is in use by process {', '.join(str(each.pid) for each in listed[:5])}"


class Monitor:
    """For a process that has a context on the card, and so is one of those that NVML lists."""

    def __init__(self, uuid: str) -> None:
        _start_nvml()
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


def versions() -> dict[str, Any]:
    cupy = (each for name in _CUPY_PACKAGES for each in importlib.metadata.distributions(name=name))
    return {
        "mkbench": mkbench.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cupy": next((each.version for each in cupy), None),
        "nvrtc": nvrtc_version(),
        "driver": pynvml.nvmlSystemGetDriverVersion() if _start_nvml() else None,
    }


def _start_nvml() -> bool:
    """Starts NVML for the rest of the process, and says whether there is a driver for it."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


def _ask(query: Callable[..., Any], *args: object) -> Any:
    """Returns NVML's answer, or None where it cannot say."""
    try:
        return query(*args)
    except pynvml.NVMLError:
        return None
