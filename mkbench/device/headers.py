"""Finds the files that a source includes, so that an edited header never runs a stale cubin."""

import re
from collections.abc import Sequence
from pathlib import Path

_INCLUDE = re.compile(rb'#\s*include\b\s*(?:["<]([^">\n]+)[">])?')
_HEADER_SUFFIXES = (".cuh", ".h", ".hpp", ".inc", ".inl", ".cu")


def included_files(source: Path, folders: Sequence[Path]) -> dict[Path, bytes]:
    """The source and all that it may include from beside itself or from `folders`.

    It errs towards too many: an #include counts even in a comment or a dead #if, and one whose
    name is a macro stands for every header in the folders.
    """
    found: dict[Path, bytes] = {}
    waiting = [source]
    while waiting:
        path = waiting.pop().resolve()
        if path in found or not path.is_file():
            continue
        found[path] = path.read_bytes()
        for name in _INCLUDE.findall(found[path].replace(b"\\\n", b"")):
            for folder in (path.parent, *folders):
                if name:
                    waiting.append(folder / name.decode(errors="replace"))
                else:
                    waiting += sorted(p for p in folder.rglob("*") if p.suffix in _HEADER_SUFFIXES)
    return found
