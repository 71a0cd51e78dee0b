"""Keeps on disk what is slow to work out, so that a process's first launch is quick."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from mkbench.errors import CannotJudge
from mkbench.paths import cache_folder
from mkbench.runtime import cubin_cache

T = TypeVar("T")
WORTH_S = 0.003  # what takes less gets no file


def remembered(kind: type[T], identity: object, work_out: Callable[[], T]) -> T:
    """Gives what was stored under this identity. An entry that is damaged is worked out again."""
    path = cache_folder() / f"{cubin_cache.key_of('memo', repr(identity))}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    start, value = time.perf_counter(), work_out()
    if time.perf_counter() - start > WORTH_S:
        with suppress(CannotJudge):  # a cache that cannot be written to may still hold the cubins
            cubin_cache.write(path, msgspec.json.encode(value))
    return value


def versions(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Tells files apart from their other versions, without reading them."""
    found = ((path, path.stat()) for path in sorted(paths) if path.exists())
    return [(str(path), status.st_size, status.st_mtime_ns) for path, status in found]
