"""Finds nvcc and runs it."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cuda import pathfinder

from mkbench.paths import toolkit_folders

INSTALL = "install the CUDA toolkit, or: pip install 'cuda-toolkit[nvcc,nvvm,crt,cccl]==13.*'"
_WANTED_MAJOR = 13  # as for NVRTC and CuPy
_VERSION_LIMIT_S = 30
_SETTINGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH")


class Unusable(Exception):
    """Why this machine has no nvcc for the job, and what to install."""


@dataclass(frozen=True)
class Nvcc:
    path: str
    version: str


@cache
def find_nvcc() -> Nvcc | None:
    """Finds the first nvcc of CUDA 13 or later, or else the first that runs."""
    older = None
    for path in _candidates():
        if path and (version := _version_of(path)):
            found = Nvcc(str(Path(path).absolute()), version)
            if int(version.partition(".")[0]) >= _WANTED_MAJOR:
                return found
            older = older or found
    return older


@cache
def nvcc_version() -> str | None:
    return nvcc.version if (nvcc := find_nvcc()) else None


def installation() -> list[object]:
    """Lists everything outside nvcc's command line that decides what it does."""
    host = shutil.which("gcc")
    stamp = host and (os.path.realpath(host), Path(host).stat().st_mtime_ns)
    return [repr(find_nvcc()), stamp, *map(os.environ.get, _SETTINGS)]


def run(nvcc: Nvcc, arguments: Sequence[str], folder: Path, limit_s: float) -> tuple[bool, str]:
    """Runs nvcc, and returns whether it succeeded and its log. It may raise TimeoutExpired."""
    # It stays in our process group, so that stopping a worker stops its compilers too.
    with subprocess.Popen(
        [nvcc.path, *arguments],
        cwd=folder,
        env=os.environ | {"TMPDIR": ".", "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            log = process.communicate(timeout=limit_s)[0]
        except subprocess.TimeoutExpired:
            _kill_tree(process.pid)
            raise
    return process.returncode == 0, os.fsdecode(log)


def _candidates() -> Iterator[str | None]:
    yield shutil.which("nvcc")
    yield from (f"{folder}/nvcc" for folder in toolkit_folders())
    if search := getattr(pathfinder, "find_nvidia_binary_utility", None):  # not in older releases
        yield search("nvcc")  # the pip wheel, then conda


def _version_of(path: str) -> str | None:
    try:
        done = subprocess.run([path, "--version"], capture_output=True, timeout=_VERSION_LIMIT_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(rb"\bV(\d+\.\d+\.\d+)", done.stdout)
    return version[1].decode() if version else None


def _kill_tree(pid: int) -> None:
    """Kills a process and all its children, since nvcc's phases would outlive it."""
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if b"\nPPid:\t%d\n" % pid in status.read_bytes():
                children.append(int(status.parent.name))
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    for child in children:
        _kill_tree(child)
