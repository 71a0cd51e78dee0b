"""What a compiler is asked for, and what it gives."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mkbench.paths import cache_folder
from mkbench.runtime.signature import Member, Parameter, read_probe
from mkbench.spec.steps import Value

# The file in which NVRTC reports a kernel name that it cannot resolve. nvcc is made to do the same.
NAME_FILE = "__nv_name_map"
# What nvcc reads before the source, and after it.
DEFINES_FILE, PROBE_FILE = "__mkbench_defines.h", "__mkbench_probe"


class CompileError(Exception):
    """One line for the user."""


class Rejected(Exception):
    """A compiler's refusal, with whatever it had written by then."""

    def __init__(self, log: str, ptx: str = "", preprocessed: str = "") -> None:
        super().__init__(log)
        self.log, self.ptx, self.preprocessed = log, ptx, preprocessed


@dataclass(frozen=True)
class CompileJob:
    source: Path
    kernel: str
    arch: str
    defines: tuple[str, ...] = ()
    lineinfo: bool = False
    includes: tuple[Path, ...] = ()
    options: tuple[str, ...] = ()  # but for -D and -I
    members: tuple[Member, ...] = ()
    on_host: bool = False  # `kernel` is a host function, and the result is a shared library

    @staticmethod
    def of(
        source: Path, kernel: str, arch: str, defines: Mapping[str, Value], lineinfo: bool = False
    ) -> "CompileJob":
        plain = {k: int(v) if isinstance(v, bool) else v for k, v in sorted(defines.items())}
        options = tuple(f"-D{name}={value}" for name, value in plain.items())
        return CompileJob(source, kernel, arch, options, lineinfo)

    @property
    def gives_ptx(self) -> bool:
        """Says whether the driver is left to make the machine code, for a later GPU."""
        return self.arch.startswith("compute_")

    @property
    def symbols(self) -> list[str]:
        return [*dict.fromkeys(root for root, _ in self.members if isinstance(root, str))]

    def with_defaults(self, defaults: Sequence[str]) -> list[str]:
        """Lists these options and then its own, of which a standard replaces the default one."""
        own = any(each.startswith(("-std", "--std")) for each in self.options)
        return [
            *(each for each in defaults if not (own and each.startswith("-std"))),
            *self.options,
        ]

    @property
    def define_lines(self) -> str:
        """Writes the defines as source. As on a command line, a value ends at a newline."""
        pairs = (each.removeprefix("-D").partition("\n")[0].partition("=") for each in self.defines)
        return "".join(f"#define {name} {value if has else 1}\n\n" for name, has, value in pairs)


@dataclass(frozen=True)
class Cubin:
    """A compiled kernel, or the shared library of a host function."""

    sha256: str
    symbol: str
    parameters: tuple[Parameter, ...]
    registers: int
    spill_bytes: int
    stack_bytes: int
    static_shared_bytes: int
    compiler: str  # such as "nvrtc 13.0.88"
    members: tuple[Parameter, ...] = ()  # as its job lists them
    symbols: tuple[str, ...] = ()  # the mangled names of its job's
    suffix: str = ".cubin"

    @property
    def path(self) -> Path:
        return cache_folder() / f"{self.sha256}{self.suffix}"


def describe(
    code: bytes, symbol: str, probe: str, log: str, compiler: str, symbols: Sequence[str] = ()
) -> Cubin:
    """Reads the parameters from the probe's mangled name, and the resources from ptxas's log."""
    report = log.partition(f"Compiling entry function '{symbol}'")[2]
    report = report.partition("Compiling entry")[0]
    if "registers" not in report:
        raise Rejected(f"{NAME_FILE}(1): error: it is not a __global__ function")

    def most(label: str) -> int:
        return max(map(int, re.findall(rf"\b(\d+) {label}", report)), default=0)

    parameters, members = read_probe(probe)
    return Cubin(
        sha256=hashlib.sha256(code).hexdigest(),
        symbol=symbol,
        parameters=parameters,
        registers=most("registers"),
        spill_bytes=most("bytes spill stores"),
        stack_bytes=most("bytes (?:stack frame|cumulative stack size)"),
        static_shared_bytes=most("bytes smem"),
        compiler=compiler,
        members=members,
        symbols=tuple(symbols),
    )
