"""Finds the files that a source includes, so that an edited header never runs a stale cubin."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from cuda import pathfinder

from mkbench.paths import INCLUDE, builtin_headers

_LITERAL = re.compile(rb'\s*["<]([^">\n]+)[">]')
_INCLUDE = re.compile(rb'(?:#\s*include|__has_include\s*\()\s*(?:"([^"\n]+)"|<([^<>\n]+)>)')
_BY_MACRO = re.compile(rb'^(?:\xef\xbb\xbf|.*\*/)?[ \t]*#\s*include\b\s*(?=[^\s"<])(\w*)', re.M)


@dataclass(frozen=True)
class Sources:
    texts: dict[Path, bytes]  # the source comes first
    names: frozenset[str]  # as the #includes spell them
    complete: bool  # false if macros piece a header's name together


@cache
def toolkit_headers() -> tuple[Path, ...]:
    """Finds the folders of cuda_bf16.h and its kin, and of libcu++ and cub if they are here."""
    found = (pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    return tuple(dict.fromkeys(Path(folder) for folder in found if folder))


@cache
def stand_ins() -> dict[str, str]:
    """Gives the headers that NVRTC reads in place of the toolkit's, by name.

    <cub/cub.cuh> also brings cub's host code, which NVRTC refuses. Its stand-in has the rest.
    """
    parts = [
        path.relative_to(folder)
        for folder in toolkit_headers()
        for scope in ("thread", "warp", "block")
        for path in sorted(folder.glob(f"cub/{scope}/*.cuh"))
    ]
    return {"cub/cub.cuh": "".join(f"#include <{each}>\n" for each in parts)} if parts else {}


def shared_headers(source: Path) -> Path:
    """Finds <mkbench/...> for a source. A copy of the shipped kernels brings its own."""
    above = (folder / INCLUDE.name for folder in source.parents)
    own = next((folder for folder in above if (folder / "mkbench").is_dir()), None)
    return own or builtin_headers(source.parent)


def with_cutlass(includes: tuple[Path, ...], sources: Sources) -> tuple[Path, ...]:
    """Adds the headers of the nvidia-cutlass package, for a source that finds none of its own."""
    wanted = any(name.startswith(("cute/", "cutlass/")) for name in sources.names)
    found = any(path.parent.name in ("cute", "cutlass") for path in [*sources.texts][1:])
    if not (wanted and not found and (spec := find_spec("cutlass_library")) and spec.origin):
        return includes
    top = Path(spec.origin).parent / "source"
    return *includes, top / "include", top / "tools" / "util" / "include"


def names_in(text: bytes) -> list[str]:
    return [os.fsdecode(quoted or angled) for quoted, angled in _INCLUDE.findall(text)]


def scan(source: Path, folders: Sequence[Path], define_lines: str = "") -> Sources:
    """Reads the source and all that it may include from beside itself or from `folders`.

    It errs towards too many: an #include counts even in a comment or a dead #if, and one whose
    name is a macro stands for each of that macro's definitions.
    """
    texts: dict[Path, bytes] = {}
    names: set[str] = set()
    defining = [os.fsencode(define_lines)]
    macros: list[tuple[Path, bytes]] = []
    waiting, complete = [place(source)], True
    resolved = cache(Path.resolve)

    @cache
    def found(folder: Path, name: str) -> Path | None:
        path = folder / name
        is_there = os.access(path, os.F_OK) and path.is_file()
        return resolved(path.parent) / path.name if is_there else None

    def follow(includer: Path, name: str) -> None:
        names.add(name)
        paths = (found(folder, name) for folder in (includer.parent, *folders))
        waiting.extend(path for path in paths if path and path not in texts)

    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path] = path.read_bytes()
            defining.append(text := re.sub(rb"\\\r?\n", b"", texts[path]))
            macros += [(path, macro) for macro in _BY_MACRO.findall(text)]
            for name in names_in(text):
                follow(path, name)
        for includer, macro in () if waiting else macros:
            for value in re.findall(rb"#\s*define\s+%b\b(.*)" % macro, b"\n".join(defining)):
                if literal := _LITERAL.match(value):
                    follow(includer, os.fsdecode(literal[1]))
                else:
                    complete = False
    return Sources(texts, frozenset(names), complete and all(macro for _, macro in macros))


def place(path: Path) -> Path:
    """Resolves a file's folder but not a link to the file, as compilers do to find headers."""
    return path.parent.resolve() / path.name
