"""Compiles CUDA sources to cubins with NVRTC, in parallel and through a cache. Needs no GPU.

CuPy's own compiler is not used: it needs a driver, flushes subnormals, and its cache does not
see headers.
"""

import codecs
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from mkbench.device.headers import included_files
from mkbench.device.signature import PROBE_SOURCE, Parameter, parameters_from, probe_expression
from mkbench.errors import CannotJudge
from mkbench.paths import INCLUDE, cache_folder
from mkbench.spec.steps import Value


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Job:
    source: Path
    kernel: str
    arch: str
    defines: tuple[str, ...] = ()

    @staticmethod
    def of(source: Path, kernel: str, arch: str, defines: Mapping[str, Value]) -> "Job":
        plain = {k: int(v) if isinstance(v, bool) else v for k, v in sorted(defines.items())}
        return Job(source, kernel, arch, tuple(f"-D{k}={v}" for k, v in plain.items()))


@dataclass(frozen=True)
class Cubin:
    sha256: str
    symbol: str
    parameters: tuple[Parameter, ...]
    registers: int
    spill_bytes: int
    stack_bytes: int
    static_shared_bytes: int

    @property
    def path(self) -> Path:
        return cache_folder() / f"{self.sha256}.cubin"


class Compiler:
    """Remembers each job's outcome, so that one run sees one version of a source."""

    def __init__(self) -> None:
        self._outcomes: dict[Job, Cubin | CompileError] = {}

    def compile_all(self, jobs: Iterable[Job], progress: Callable[[int, int], None]) -> None:
        new = [job for job in dict.fromkeys(jobs) if job not in self._outcomes]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for done, (job, outcome) in enumerate(zip(new, pool.map(_outcome, new), strict=True)):
                self._outcomes[job] = outcome
                progress(done + 1, len(new))

    def cubin(self, job: Job) -> Cubin:
        if job not in self._outcomes:
            self._outcomes[job] = _outcome(job)
        if isinstance(outcome := self._outcomes[job], CompileError):
            raise CompileError(*outcome.args)
        return outcome


@cache
def nvrtc_version() -> str:
    """With its build number, which only the PTX that it writes gives."""
    try:
        program = _checked(nvrtc.nvrtcCreateProgram(b"", b"empty.cu", 0, [], []))
    except (RuntimeError, OSError) as error:
        raise CannotJudge(
            "NVRTC cannot be loaded; try: pip install 'cuda-toolkit[nvrtc,cudart,crt]==13.*'"
        ) from error
    _checked(nvrtc.nvrtcCompileProgram(program, 0, []))
    ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).decode()
    nvrtc.nvrtcDestroyProgram(program)
    full = re.search(r"\bV(\d+\.\d+\.\d+)", ptx)
    return full[1] if full else ".".join(map(str, nvrtc.nvrtcVersion()[1:]))


def supported_archs() -> list[int]:
    nvrtc_version()
    return list(_checked(nvrtc.nvrtcGetSupportedArchs()))


@cache
def toolkit_headers() -> tuple[Path, ...]:
    """Where cuda_bf16.h and its kin are, and libcu++ if that is installed."""
    found = (pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    return tuple(dict.fromkeys(Path(folder) for folder in found if folder))


@cache
def _toolkit_identity() -> list[str]:
    stamps = [folder / "cuda_runtime_api.h" for folder in toolkit_headers()]
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in stamps if path.is_file()]


def _shared_headers(source: Path) -> Path:
    """A copy of the shipped kernels, as at another commit, brings its own."""
    above = (folder / INCLUDE.name for folder in source.parents)
    return next((folder for folder in above if (folder / "mkbench").is_dir()), INCLUDE)


def _outcome(job: Job) -> Cubin | CompileError:
    if not job.source.is_file():
        return CompileError(f"there is no file {job.source}")
    folders = (job.source.parent, _shared_headers(job.source))
    # Where there is a driver NVRTC has a cache of its own, and a hit there has no ptxas report.
    options = [f"-arch={job.arch}", "-std=c++17", "-Xptxas=-v", "--no-cache", *job.defines]
    files = included_files(job.source, folders)
    texts = [(path.name, hashlib.sha256(text).hexdigest()) for path, text in files.items()]
    identity = [nvrtc_version(), _toolkit_identity(), PROBE_SOURCE, job.kernel, options, texts]
    entry = cache_folder() / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()}.json"
    if cached := _from_cache(entry):
        return cached
    options += [f"-I{folder}" for folder in (*folders, *toolkit_headers())]
    try:
        cubin, code = _compile(job, files[job.source.resolve()], options)
    except CompileError as error:
        return error
    _store(cubin.path, code)
    if included_files(job.source, folders) == files:  # else a header was saved while it compiled
        _store(entry, json.dumps(asdict(cubin)).encode())
    return cubin


def _from_cache(entry: Path) -> Cubin | None:
    """A damaged entry is a miss."""
    try:
        stored = json.loads(entry.read_bytes())
        parameters = tuple(Parameter(**each) for each in stored.pop("parameters"))
        cubin = Cubin(parameters=parameters, **stored)
        whole = hashlib.sha256(cubin.path.read_bytes()).hexdigest() == cubin.sha256
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
    return cubin if whole else None


def _store(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(data)
        Path(partial.name).replace(path)
    except OSError as error:
        raise CannotJudge(
            f"cannot write the compile cache {path.parent}: {error.strerror}; set MKBENCH_CACHE"
        ) from error


def _compile(job: Job, source: bytes, options: list[str]) -> tuple[Cubin, bytes]:
    source = source.removeprefix(codecs.BOM_UTF8) + b"\n" + PROBE_SOURCE.encode()
    program = _checked(nvrtc.nvrtcCreateProgram(source, job.source.name.encode(), 0, [], []))
    try:
        names = [job.kernel.encode(), probe_expression(job.kernel).encode()]
        for name in names:
            _checked(nvrtc.nvrtcAddNameExpression(program, name))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(os.fsencode, options)])
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(_first_error(job, text))
        symbol, probe = (_checked(nvrtc.nvrtcGetLoweredName(program, n)).decode() for n in names)
        code = _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    digest = hashlib.sha256(code).hexdigest()
    return Cubin(digest, symbol, parameters_from(probe), *_resources(job, symbol, text)), code


def _first_error(job: Job, log: str) -> str:
    errors = [line.strip() for line in log.splitlines() if re.search(r"\b(error|fatal)\b", line)]
    if errors and errors[0].startswith("__nv_name_map"):
        return f"{job.source.name} has no single kernel named {job.kernel}"
    return f"{job.source.name} does not compile: {errors[0] if errors else log.strip()}"


def _resources(job: Job, symbol: str, log: str) -> tuple[int, int, int, int]:
    """Registers, spilled bytes, stack bytes and static shared bytes, from ptxas's report."""
    report = log.partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling entry")[
        0
    ]
    if "registers" not in report:
        raise CompileError(f"{job.kernel} in {job.source.name} is not a __global__ function")

    def most(label: str) -> int:
        return max(map(int, re.findall(rf"(\d+) {label}", report)), default=0)

    stack = most("bytes (?:stack frame|cumulative stack size)")
    return most("registers"), most("bytes spill stores"), stack, most("bytes smem")


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"NVRTC failed: {result[0].name}")
    return result[1] if len(result) > 1 else None


def _fetch(program: Any, size_of: Callable[..., Any], read: Callable[..., Any]) -> bytes:
    data = bytearray(_checked(size_of(program)))
    _checked(read(program, data))
    return bytes(data)
