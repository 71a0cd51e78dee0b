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

import mkbench
from mkbench.device.compiler import nvrtc_version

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


def why_busy() -> str | None:
    """Ask before this process has any work on the card, so that all load is someone else's."""
    uuid = f"GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"
    with _nvml():
        try:
            card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            for _ in range(_BUSY_READINGS):
                if (load := pynvml.nvmlDeviceGetUtilizationRates(card).gpu) < BUSY_PERCENT:
                    return None
                time.sleep(_BUSY_INTERVAL_S)
        except pynvml.NVMLError:  # a MIG slice reports no utilisation
            return None
    return f"another process keeps the GPU {load}% busy"


def versions() -> dict[str, Any]:
    with _nvml() as present:
        driver = pynvml.nvmlSystemGetDriverVersion() if present else None
    return {
        "mkbench": mkbench.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cupy": _installed("cupy-cuda13x") or _installed("cupy"),
        "nvrtc": nvrtc_version(),
        "driver": driver,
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
