"""Where the shipped kernels and sweeps are, in a checkout or in an installed package."""

import os
import shutil
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_DATA = PACKAGE if (PACKAGE / "kernels").is_dir() else PACKAGE.parent
KERNELS = _DATA / "kernels"
INCLUDE = KERNELS / "include"
SWEEPS = _DATA / "sweeps"


def builtin_families() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(KERNELS.glob("*/family.py"))}


def builtin_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SWEEPS.glob("*.yaml"), key=lambda path: path.stem)}


def toolkit_folders() -> list[str]:
    """Lists where the CUDA toolkit's programs may be, besides the PATH."""
    homes = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    return [f"{home}/bin" for home in homes if home]


def toolkit_program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *toolkit_folders()]))


def cache_folder() -> Path:
    if chosen := os.environ.get("MKBENCH_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mkbench"
