"""Writes a record line by line, so that a killed run keeps what it measured."""

import itertools
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from mkbench.errors import BadInput, CannotJudge
from mkbench.record.types import SCHEMA, Cell, Record, Run, StampReading

_ABSOLUTE_PATH = re.compile(r"(?<![\w.:/)\]])/(?:[^\s/'\"():,]+/)+(?=[^\s/])")


def run_line(run: Run) -> dict[str, Any]:
    return {"kind": "run", "schema": SCHEMA, **vars(run), "sweep": run.sweep.to_json()}


def line_of(item: Cell | StampReading) -> dict[str, Any]:
    if isinstance(item, StampReading):
        return {"kind": "stamps", **asdict(item)}
    detail = item.detail and _ABSOLUTE_PATH.sub("", item.detail)  # a record names no folders
    return {"kind": "cell", **asdict(item), "detail": detail}


def check_replaceable(path: Path) -> None:
    """A slip of --out must not cost a sweep file or a kernel."""
    try:
        if path.is_dir():
            raise BadInput(f"{path} is a folder; --out names a file")
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as old:
                if not re.match(rb'\{\s*"kind":\s*"run"', old.read(32)):
                    raise BadInput(f"{path} exists and is not a record, so it is not replaced")
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error


class RecordWriter:
    """Keeps what it writes, for the report."""

    def __init__(self, path: Path | None, run: Run) -> None:
        self.run = run
        self.items: list[Cell | StampReading] = []
        self.complete = False
        try:
            self.path, self._file = _create(path, run)
        except OSError as error:
            where = path or "a record under ./results"
            raise BadInput(f"cannot write {where}: {error.strerror}; try --out FILE") from error
        self._write(run_line(run))

    def add(self, item: Cell | StampReading) -> None:
        self._write(line_of(item))
        self.items.append(item)

    def end(self) -> None:
        self._write({"kind": "end"})
        self.complete = True

    def close(self) -> Record:
        self._file.close()
        cells = tuple(item for item in self.items if isinstance(item, Cell))
        stamps = tuple(item for item in self.items if isinstance(item, StampReading))
        return Record(self.run, cells, stamps, self.complete)

    def _write(self, line: dict[str, Any]) -> None:
        try:
            self._file.write(json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n")
            self._file.flush()
        except OSError as error:
            raise CannotJudge(f"cannot write {self.path}: {error.strerror}") from error


def _create(path: Path | None, run: Run) -> tuple[Path, TextIO]:
    if path:
        check_replaceable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path, path.open("w", encoding="utf-8")
    Path("results").mkdir(exist_ok=True)
    stem = f"{run.sweep.name[:100]}-{run.command}-{re.sub('[-:]', '', run.started)}"
    for attempt in itertools.count(1):
        path = Path("results", f"{stem}.jsonl" if attempt == 1 else f"{stem}-{attempt}.jsonl")
        try:
            return path, path.open("x", encoding="utf-8")
        except FileExistsError:
            continue
    raise AssertionError("unreachable")
