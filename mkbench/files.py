"""Users' files: writing one so that a kill or a full disk leaves the old one whole, and naming."""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mkbench.errors import BadInput, os_errors_as


def write_whole(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    with os_errors_as(BadInput, f"cannot write {path}"):
        if path.exists() and not path.is_file():  # a pipe or a device, which cannot be replaced
            path.write_bytes(data)
        else:
            replace_file(path.resolve(), data)


def replace_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".mkbench-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_to_overwrite(
    output: Path | None, others: Iterable[Path], option: str, kind: str | None = None
) -> None:
    """Refuses an output that would replace an input, or a file whose suffix is not `kind`."""
    if output is None:
        return
    if any(os.path.realpath(output) == os.path.realpath(each) for each in others):
        raise BadInput(f"{option}: {output} is an input or another output, so it is not replaced")
    with suppress(OSError):  # writing it will say what is wrong
        if kind and output.is_file() and output.stat().st_size and output.suffix.lower() != kind:
            cause = f"{output} exists and is no {kind} file"
            raise BadInput(f"{option}: {cause}, so it is not replaced")


def first_bytes(path: Path, count: int) -> bytes:
    """Reads the start of a file, or nothing if there is no plain file here that can be read."""
    with suppress(OSError):  # whoever goes on to use the path will say what is wrong
        if path.is_file():
            with path.open("rb") as file:
                return file.read(count)
    return b""


def shareable(typed: str) -> str:
    """Shortens a typed path to what a record may hold, which is never absolute."""
    if not (path := Path(typed)).is_absolute():
        return typed
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name
