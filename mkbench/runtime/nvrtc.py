"""Compiles with NVRTC, which is quick and needs no toolkit, but takes device code only."""

import codecs
import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc

from mkbench.errors import CannotJudge
from mkbench.runtime.cubin import CompileError, CompileJob, Cubin, Rejected, describe
from mkbench.runtime.cubin_cache import digest, key_of
from mkbench.runtime.headers import Sources, shared_headers, stand_ins, toolkit_headers
from mkbench.runtime.memo import remembered, versions
from mkbench.runtime.signature import PROBE_SOURCE, members_source, probe_expression

INSTALL = "pip install 'cuda-toolkit[nvrtc,cudart,crt,cccl]==13.*'"
# Where there is a driver NVRTC has a cache of its own, and a hit there has no ptxas report.
# Without a seed, the names of a file's own constants hold the process id, and so move its hash.
_OPTIONS = ("-std=c++17", "-Xptxas=-v", "--no-cache", "--frandom-seed=0")
# What builds with nvcc often say, and NVRTC does without being told.
_IMPLIED = ("-O2", "-O3", "--expt-relaxed-constexpr", "--expt-extended-lambda", "--extended-lambda")


@cache
def nvrtc_version() -> str:
    """Finds NVRTC's version with its build number, which only the PTX that it writes gives."""
    try:
        program = _checked(nvrtc.nvrtcCreateProgram(b"", b"empty.cu", 0, [], []))
    except (RuntimeError, OSError) as error:
        raise CannotJudge(f"NVRTC cannot be loaded; try: {INSTALL}") from error
    _checked(nvrtc.nvrtcCompileProgram(program, 0, []))
    ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).decode()
    nvrtc.nvrtcDestroyProgram(program)
    full = re.search(r"\bV(\d+\.\d+\.\d+)", ptx)
    return full[1] if full else ".".join(map(str, nvrtc.nvrtcVersion()[1:]))


def supported_archs() -> list[int]:
    nvrtc_version()
    return list(_checked(nvrtc.nvrtcGetSupportedArchs()))


@cache
def toolchain() -> str:
    """Hashes what a cubin depends on besides its job and the user's files."""
    stamps = [folder / "cuda_runtime_api.h" for folder in toolkit_headers()]
    headers = [digest(path.read_bytes()) for path in stamps if path.is_file()]
    return key_of(nvrtc_version(), headers, _OPTIONS, PROBE_SOURCE)


@cache
def known_toolchain() -> str:
    """Gives `toolchain` from disk while NVRTC's files are the same, since it is slow to load."""
    libraries = (each for at in toolkit_headers() for each in at.parent.glob("lib*/libnvrtc.so*"))
    files = versions([*libraries, *toolkit_headers(), *Path(__file__).parent.glob("*.py")])
    return remembered(str, (sys.prefix, os.environ.get("LD_LIBRARY_PATH"), files), toolchain)


def program_name(job: CompileJob, sources: Sources) -> str:
    """The bare file name gives the same cubin in any folder. But a line table needs the path, and
    under a bare name NVRTC prefers a header in the working directory to the source's own."""
    strays = {os.path.realpath(name) for name in sources.names if os.access(name, os.R_OK)}
    own = {os.path.realpath(job.source.parent / name) for name in sources.names}
    return str(job.source) if job.lineinfo or strays - own else job.source.name


def build(job: CompileJob, sources: Sources) -> tuple[Cubin, bytes]:
    folders = [job.source.parent, *job.includes, shared_headers(job.source), *toolkit_headers()]
    options = [each for each in job.with_defaults(_OPTIONS) if each not in _IMPLIED]
    arch = job.arch.replace("compute_", "sm_")  # which gives the PTX too, and ptxas's report
    options += [f"-arch={arch}", *job.defines, *(f"-I{each}" for each in folders)]
    options += ["-lineinfo"] * job.lineinfo
    text = next(iter(sources.texts.values())).removeprefix(codecs.BOM_UTF8)
    text += b"\n" + (PROBE_SOURCE + members_source(job.kernel, job.members)).encode()
    title = os.fsencode(program_name(job, sources))
    given = [[*map(str.encode, each)] for each in (stand_ins().values(), stand_ins())]
    program = _checked(nvrtc.nvrtcCreateProgram(text, title, len(stand_ins()), *given))
    try:
        asked = [job.kernel, probe_expression(job.kernel, job.members)]
        names = [each.encode() for each in (*asked, *(f"&{name}" for name in job.symbols))]
        for name in names:
            _checked(nvrtc.nvrtcAddNameExpression(program, name))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(os.fsencode, options)])
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
            raise Rejected(os.fsdecode(log), os.fsdecode(ptx))
        lowered = (_checked(nvrtc.nvrtcGetLoweredName(program, name)) for name in names)
        symbol, probe, *symbols = (each.decode() for each in lowered)
        if job.gives_ptx:
            code = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0")
        else:
            code = _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    cubin = describe(code, symbol, probe, os.fsdecode(log), f"nvrtc {nvrtc_version()}", symbols)
    return replace(cubin, suffix=".ptx") if job.gives_ptx else cubin, code


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"NVRTC failed: {result[0].name}")
    return result[1] if len(result) > 1 else None


def _fetch(program: Any, size_of: Callable[..., Any], read: Callable[..., Any]) -> bytes:
    data = bytearray(_checked(size_of(program)))
    _checked(read(program, data))
    return bytes(data)
