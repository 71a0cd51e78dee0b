"""Where the shipped kernels and sweeps are, in a checkout or in an installed package."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_DATA = PACKAGE if (PACKAGE / "kernels").is_dir() else PACKAGE.parent
KERNELS = _DATA / "kernels"
INCLUDE = KERNELS / "include"
SWEEPS = _DATA / "sweeps"


def cache_folder() -> Path:
    if chosen := os.environ.get("MKBENCH_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mkbench"
