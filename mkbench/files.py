"""Writing a file so that a kill or a full disk leaves the old one whole."""

import os
import secrets
from pathlib import Path

from mkbench.errors import BadInput


def write_whole(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, which cannot be replaced
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error


def _replace(path: Path, data: bytes) -> None:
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


def refuse_to_overwrite(output: Path | None, inputs: tuple[Path, ...], option: str) -> None:
    if output and any(os.path.realpath(output) == os.path.realpath(each) for each in inputs):
        raise BadInput(f"{option}: {output} is an input, so it is not replaced")
