"""What this machine has: a GPU or the reason for none, its software, and its other users."""

import importlib.metadata
import platform
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pynvml
import torch
from cuda.bindings import driver

import mkbench
from mkbench.runtime.nvrtc import nvrtc_version

BUSY_PERCENT = 10
_BUSY_READINGS = 5
_BUSY_INTERVAL_S = 0.3  # NVML averages utilisation over a sixth of a second or more


def why_no_gpu() -> str | None:
    with _nvml() as present:
        if not present:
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
    with _nvml():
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
    try:
        listed = pynvml.nvmlDeviceGetComputeRunningProcesses(card)
    except pynvml.NVMLError:
        return None
    device = driver.cuDeviceGet(torch.cuda.current_device())[1]
    own = bool(driver.cuDevicePrimaryCtxGetState(device)[2])  # importing the family may open one
    if len(listed) <= own:
        return None
    return f"the GPU is in use by process {', '.join(str(each.pid) for each in listed[:5])}"


def versions() -> dict[str, Any]:
    with _nvml() as present:
        driver_version = pynvml.nvmlSystemGetDriverVersion() if present else None
    return {
        "mkbench": mkbench.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cupy": _installed("cupy-cuda13x") or _installed("cupy"),
        "nvrtc": nvrtc_version(),
        "driver": driver_version,
    }


def _installed(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


@contextmanager
def _nvml() -> Iterator[bool]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield False
        return
    try:
        yield True
    finally:
        pynvml.nvmlShutdown()
