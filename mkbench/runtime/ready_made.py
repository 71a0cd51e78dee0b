"""Reads a kernel from a .cubin or a .ptx file, which know its parameters' sizes but few types."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from mkbench.errors import unknown
from mkbench.runtime import nvcc
from mkbench.runtime.cubin import CompileError, CompileJob, Cubin
from mkbench.runtime.cubin_cache import digest
from mkbench.runtime.nvcc_unit import unit_of
from mkbench.runtime.signature import Parameter

SUFFIXES = (".cubin", ".ptx")
MAX_BYTES = 1 << 30
_CUDA_MACHINE = 190  # ELF's e_machine
_RESERVED_SHARED = 1024  # which a kernel's shared section counts from sm_90 on
# The attributes of .nv.info sections that are read here, as cuobjdump -elf names them.
_PARAMETER, _WIDE_PARAMETER, _REGISTERS, _FRAME = 0x17, 0x45, 0x2F, 0x11
_SIZED_FORMAT = 4  # any other attribute has its value in place of its size


def build(job: CompileJob) -> tuple[Cubin, bytes]:
    name = job.source.name
    if job.members or job.defines or (job.options and job.source.suffix == ".cubin"):
        advice = "pass a struct as bytes or a numpy record, or launch the .cu file"
        raise CompileError(f"{name} is compiled, so it takes no Struct, symbol or macro; {advice}")
    if job.gives_ptx:
        raise CompileError(f"{name} is compiled already, so MKBENCH_ARCH cannot apply to it")
    if job.source.stat().st_size > MAX_BYTES:
        raise CompileError(f"{name} is larger than {MAX_BYTES >> 20} MiB")
    code, compiler = job.source.read_bytes(), "a ready cubin"
    if job.source.suffix == ".ptx":
        code, compiler = _assembled(job, code)
    try:
        return _describe(job, code, compiler), code
    except (struct.error, ValueError, LookupError) as error:
        advice = "`nvcc -cubin` writes one, and `cuobjdump -xelf all` takes them from a library"
        raise CompileError(f"{name} is not a whole cubin; {advice}") from error


def _assembled(job: CompileJob, ptx: bytes) -> tuple[bytes, str]:
    try:
        with unit_of(replace(job, lineinfo=False), "") as unit:
            (unit.folder / "unit.ptx").write_bytes(ptx.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0"))
            unit.run("-cubin", *job.options, "unit.ptx")
            return (unit.folder / "unit.cubin").read_bytes(), unit.compiler
    except nvcc.Unusable as obstacle:
        raise CompileError(f"{job.source.name} needs nvcc, but {obstacle}") from None


def _describe(job: CompileJob, code: bytes, compiler: str) -> Cubin:
    if code[:4] != b"\x7fELF" or struct.unpack_from("<H", code, 18)[0] != _CUDA_MACHINE:
        raise ValueError
    (flags,) = struct.unpack_from("<I", code, 48)
    built = flags >> 8 & 0xFF if code[8] >= 8 else flags & 0xFF  # by the version of the ABI
    wanted = int(re.sub(r"\D", "", job.arch))
    if built // 10 != wanted // 10 or built > wanted:
        raise CompileError(f"{job.source.name} is for sm_{built}, and this GPU is {job.arch}")
    sections = dict(_sections(code))
    table, names = sections[".symtab"][0], sections[".strtab"][0]
    symbols = [(_name(names, at), other) for at, other in struct.iter_unpack("<IxB18x", table)]
    symbol = _find(job, [name for name, other in symbols if other & 0x10])  # a kernel's mark
    sizes = {}
    for attribute, value in _attributes(sections[f".nv.info.{symbol}"][0]):
        if attribute in (_PARAMETER, _WIDE_PARAMETER):
            _, ordinal, _, word = struct.unpack("<IHHI", value)
            sizes[ordinal] = word >> 18 if attribute == _PARAMETER else word & 0xFFFF
    own = {
        attribute: struct.unpack("<II", value)[1]
        for attribute, value in _attributes(sections[".nv.info"][0])
        if attribute in (_REGISTERS, _FRAME)
        and symbols[struct.unpack("<II", value)[0]][0] == symbol
    }
    shared = sections.get(f".nv.shared.{symbol}", (b"", 0))[1]
    shared = max(0, shared - _RESERVED_SHARED * (built >= 90))
    parameters = tuple(Parameter("unknown", sizes[index]) for index in sorted(sizes))
    registers, stack = own.get(_REGISTERS, 0), own.get(_FRAME, 0)
    return Cubin(digest(code), symbol, parameters, registers, 0, stack, shared, compiler)


def _find(job: CompileJob, kernels: list[str]) -> str:
    """Finds a kernel by its symbol, or by its C++ name if only one is mangled from that."""
    spelt = "".join(f"{len(part)}{part}" for part in job.kernel.split("::"))
    found = [each for each in kernels if each.startswith((f"_Z{spelt}", f"_ZN{spelt}"))]
    if job.kernel in kernels or len(found) == 1:
        return job.kernel if job.kernel in kernels else found[0]
    if found:
        raise CompileError(f"{job.source.name} has several of that name: write one of {found[:8]}")
    raise CompileError(f"{job.source.name}: {unknown('kernel', job.kernel, kernels[:20])}")


def _sections(code: bytes) -> Iterator[tuple[str, tuple[bytes, int]]]:
    """Yields each section's name, with its contents and its size in memory."""
    table, step, count, of_names = struct.unpack_from("<Q10xHHH", code, 40)
    headers = [struct.unpack_from("<I20xQQ", code, table + index * step) for index in range(count)]
    names = code[headers[of_names][1] :]
    for name, start, size in headers:
        yield _name(names, name), (code[start : start + size], size)


def _name(table: bytes, start: int) -> str:
    return table[start : table.index(b"\0", start)].decode()


def _attributes(section: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(section):
        form, attribute, size = struct.unpack_from("<BBH", section, at)
        size *= form == _SIZED_FORMAT
        yield attribute, section[at + 4 : at + 4 + size]
        at += 4 + size
