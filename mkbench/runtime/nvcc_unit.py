"""The temporary folder in which nvcc compiles a user's source, followed by a little of ours.

nvcc pastes its arguments into shell commands and splits them at commas, so it is given none of the
user's text but plain options. The defines are in a header in the folder, and the paths are in a
response file that only the host preprocessor reads.
"""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mkbench.runtime import nvcc
from mkbench.runtime.compiler_log import line_markers
from mkbench.runtime.cubin import (
    DEFINES_FILE,
    NAME_FILE,
    PROBE_FILE,
    CompileError,
    CompileJob,
    Rejected,
)
from mkbench.runtime.cubin_cache import digest
from mkbench.runtime.headers import shared_headers, toolkit_headers
from mkbench.runtime.signature import PROBE_SOURCE, members_source

LIMIT_S = 240.0  # a job may be built twice, and its worker must answer within 600 s
LANGUAGE = ("-std=c++17", "--expt-relaxed-constexpr", "--extended-lambda", "-w", "--keep")
_NO_HOST_COMPILER = re.compile(
    r"Failed to preprocess host compiler properties|cannot execute .cc1plus"
    r"|unsupported (GNU|clang) version|Host compiler targets unsupported"
)


@dataclass(frozen=True)
class Unit:
    job: CompileJob
    folder: Path
    found: nvcc.Nvcc
    deadline: float

    @property
    def compiler(self) -> str:
        return f"nvcc {self.found.version}"

    def text_of(self, name: str) -> str:
        path = self.folder / name
        return os.fsdecode(path.read_bytes()) if path.exists() else ""

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_bytes(os.fsencode(text))

    def compile(self, options: Sequence[str], preprocessed: str) -> dict[str, str] | None:
        """Compiles the unit, and digests the files that it read, unless one was saved meanwhile."""
        started = (self.folder / "unit.cu").stat().st_ctime_ns
        self.run(*self.job.with_defaults(options), "-Xcompiler", "@paths", "unit.cu")
        return _digests(self.text_of(preprocessed), started)

    def run(self, *arguments: str) -> str:
        """Runs nvcc in the folder, and returns its log."""
        job, left_s = self.job, self.deadline - time.monotonic()
        target = f"-gencode=arch={job.arch.replace('sm_', 'compute_')},code={job.arch}"
        options = [target if job.on_host else f"-arch={job.arch}", *["-lineinfo"] * job.lineinfo]
        try:
            succeeded, log = nvcc.run(self.found, [*options, *arguments], self.folder, left_s)
        except subprocess.TimeoutExpired:
            late = f"nvcc did not finish in {LIMIT_S:g} s"
            raise CompileError(f"{job.source.name} does not compile: {late}") from None
        if not succeeded:
            _blame_installation(self.compiler, job, log)
            raise Rejected(log, self.text_of("unit.ptx"), self.text_of("unit.cpp1.ii"))
        return log


@contextmanager
def unit_of(job: CompileJob, uses: str, helpers: str = "") -> Iterator[Unit]:
    """Writes the unit. `uses` names the job's function, so an error there is about that name."""
    if not (found := nvcc.find_nvcc()):
        raise nvcc.Unusable(f"there is none here; {nvcc.INSTALL}")
    if job.gives_ptx and not job.on_host:
        raise nvcc.Unusable("under MKBENCH_ARCH only NVRTC compiles kernels")
    members = members_source(qualified(job.kernel), job.members)
    probe = f'#line 1 "{PROBE_FILE}"\n{PROBE_SOURCE}{helpers}\n{members}'
    if job.on_host:
        probe = f'#include "{DEFINES_FILE}"\n#include MKBENCH_SOURCE\n{probe}'
    with tempfile.TemporaryDirectory(prefix="mkbench-", ignore_cleanup_errors=True) as temporary:
        unit = Unit(job, Path(temporary), found, time.monotonic() + LIMIT_S)
        unit.write("paths", _paths(job))
        unit.write(DEFINES_FILE, job.define_lines)
        unit.write("unit.cu", f'{probe}#line 1 "{NAME_FILE}"\n{uses}')
        yield unit


def qualified(name: str) -> str:
    """Keeps `using namespace std` from making a kernel named reduce ambiguous."""
    return f"::{name}" if re.match(r"(?!static_cast\b)\w", name) else name


def _paths(job: CompileJob) -> str:
    own = job.source.parent
    # The runtime comes before the defines, so that a knob named T or size does not break it. The
    # source's folder is searched last, so that a math.h in it does not either.
    paths = ["-include", "cuda_runtime.h", "-include", DEFINES_FILE, "-include", str(job.source)]
    if job.on_host:  # these also reach the host compiler, whose input holds the source already
        paths = [f'-DMKBENCH_SOURCE="{job.source}"']
    paths += [f"-I{folder}" for folder in (*job.includes, shared_headers(job.source))]
    for folder in (own, *toolkit_headers()):  # where pip puts the headers of cuBLAS and its kin
        paths += ["-idirafter", str(folder)]
    paths += [f"-fmacro-prefix-map={own}/="]  # for the same __FILE__ in any folder
    return "\n".join(re.sub(r"([\s'\"\\])", r"\\\1", each) for each in paths)


def _blame_installation(name: str, job: CompileJob, log: str) -> None:
    if re.search(r"^nvcc fatal.*(Unsupported gpu architecture|option 'gpu-arch)", log, re.M):
        raise nvcc.Unusable(f"{name} does not know {job.arch}; {nvcc.INSTALL}")
    if _NO_HOST_COMPILER.search(log):
        remedy = "install g++, or name one in NVCC_CCBIN"
        raise nvcc.Unusable(f"{name} finds no host compiler that it supports; {remedy}")
    if re.search(r"(cicc|ptxas): (command )?not found|^<command-line>.* cuda_runtime.h", log, re.M):
        raise nvcc.Unusable(f"a part of {name} is missing; {nvcc.INSTALL}")


def _digests(preprocessed: str, started_ns: int) -> dict[str, str] | None:
    entered = {marker.file for marker in line_markers(preprocessed) if marker.enters}
    paths = [path for path in map(Path, sorted(entered)) if path.is_absolute()]
    try:
        digests = {str(path): digest(path.read_bytes()) for path in paths}
        unchanged = all(path.stat().st_ctime_ns <= started_ns for path in paths)
    except OSError:
        return None
    return digests if digests and unchanged else None
