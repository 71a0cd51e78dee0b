"""Reads a record, whole or cut short. Unknown kinds of line and unknown fields are passed over."""

import json
import math
import os
import types
import typing
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from mkbench.errors import BadInput
from mkbench.record.points import KINDS, Point
from mkbench.record.types import (
    READINGS,
    SCHEMA,
    STATUSES,
    Cell,
    Health,
    Overlap,
    Reading,
    Record,
    Run,
)
from mkbench.spec.steps import Value
from mkbench.spec.sweep import DEFAULT_THRESHOLD, FLOOR, KnownSlower, Shard, Sweep, Variant

MAX_BYTES = 1 << 30
MAX_LINE_BYTES = 64 << 20
_LAUNCH: dict[str, Any] = {  # the fields that are read
    "knobs": dict[str, Value],
    **dict.fromkeys(("kernel", "cubin"), str | None),
    **dict.fromkeys(("units", "slots", "registers", "spills", "stack"), int | None),
}
T = TypeVar("T")


def read_records(paths: Sequence[Path]) -> dict[Path, Record]:
    """They are all held in memory, so together they have the limit of one."""
    if sum(os.path.getsize(path) for path in paths if os.path.isfile(path)) > MAX_BYTES:  # noqa: PTH113, PTH202
        raise BadInput("the records are over the limit of 1 GiB together")
    return {path: read_record(path) for path in paths}


def read_record(path: Path) -> Record:
    header: dict[str, Any] | None = None
    cells: list[Cell] = []
    readings: list[Reading] = []
    complete, number = False, 0
    try:
        for number, line in _lines(path):  # noqa: B007 (the handler below names the line)
            kind = line["kind"]
            if (kind == "run") != (header is None):
                raise ValueError("a record has one `run` line, and it comes first")
            complete = kind == "end"
            if kind == "run":
                header = _header(line)
            elif kind == "cell":
                cells.append(_cell(line))
            elif kind in READINGS:
                readings.append(_reading(line))
        if header is None:
            raise BadInput(f"{path}: not a record: it has no `run` line")
        number = 1
        sweep = _sweep(header.get("sweep") or {}, cells)
        run = _build(
            Run, header | {"sweep": sweep} | ({} if sweep.regimes else {"command": "exact"})
        )
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else error
        raise BadInput(f"{path}:{number}: not a valid record: {cause}") from error
    return Record(run, tuple(cells), tuple(readings), complete)


def _lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path}: over the limit of 1 GiB for a record")
    with path.open("rb") as stream:
        for number, text in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
            if len(text) == MAX_LINE_BYTES:
                raise BadInput(f"{path}:{number}: over the limit of 64 MiB for a line")
            if not text.strip():
                continue
            try:
                line = json.loads(text, parse_constant=_refuse)
            except (ValueError, RecursionError):
                if number > 1 and not text.endswith(b"\n"):
                    return  # the run was killed while it wrote this line
                line = None
            if not isinstance(line, dict):
                raise BadInput(f"{path}:{number}: not a record: this line is not a JSON object")
            yield number, line


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _header(line: dict[str, Any]) -> dict[str, Any]:
    if line["schema"] != SCHEMA:
        raise ValueError(f"it has schema {line['schema']}, and this mkbench reads schema {SCHEMA}")
    return _with_health(line)


def _with_health(line: dict[str, Any]) -> dict[str, Any]:
    return line | {"health": _build(Health, line["health"]) if line.get("health") else None}


def _cell(line: dict[str, Any]) -> Cell:
    points = sorted(map(_point, line.get("points") or ()), key=lambda point: point.magnitude)
    own = _point(line["own_point"]) if line.get("own_point") else None
    cell = _build(Cell, _with_health(line) | {"points": points, "own_point": own})
    if cell.status not in STATUSES:
        raise ValueError(f"unknown status {cell.status!r}")
    _check_samples(cell.samples_us)
    if cell.samples_us and cell.status != "ok":
        raise ValueError(f"a cell that is {cell.status} has samples")
    for launch in cell.launches:
        if wrong := [
            k for k, hint in _LAUNCH.items() if k in launch and not _fits(launch[k], hint)
        ]:
            raise ValueError(f"a launch's {wrong[0]} has the wrong type")
    return cell


def _point(stored: Any) -> Point:
    match stored:
        case [int() | float() as size, str(outcome), int() | float() | None as nmse] if (
            outcome in KINDS and 0 < size < math.inf and 0 <= (nmse or 0) < math.inf
        ):
            return Point(size, outcome, nmse)
    raise ValueError("a point is not a magnitude, a known outcome, and an nmse or null")


def _reading(line: dict[str, Any]) -> Reading:
    reading: Reading = _build(READINGS[line["kind"]], _with_health(line))
    if isinstance(reading, Overlap):
        if not reading.lane_us or len(set(map(len, reading.samples))) > 1:
            raise ValueError("an overlap needs a sample of each kind for every round")
        _check_samples([sample for each in reading.samples for sample in each])
    return reading


def _check_samples(samples: Sequence[float]) -> None:
    if not all(1e-9 <= sample <= 1e15 for sample in samples):
        raise ValueError("a sample is not a positive number from 1e-9 to 1e15")


def _sweep(stored: dict[str, Any], cells: list[Cell]) -> Sweep:
    """What the header leaves out is taken from the cells."""
    judged = [cell for cell in cells if cell.lane != FLOOR]
    shapes = {frozenset(cell.shape.items()): cell.shape for cell in judged}
    variants = [_build(Variant, each) for each in stored.get("variants", ())]
    baseline = stored.get("baseline")
    if isinstance(baseline, dict):
        knobs = {name: value for name, value in baseline.items() if name != "lane"}
        baseline = _build(Variant, {"lane": baseline["lane"], "knobs": knobs})
    elif baseline:
        baseline = Variant(str(baseline))
    family = stored.get("family") or (cells[0].family if cells else "")
    rivals = [cell for cell in judged if not baseline or cell.lane != baseline.lane]
    whole = {
        "name": family,
        "family": family,
        "served": next((cell.lane for cell in (*rivals, *judged)), ""),
        "threshold": DEFAULT_THRESHOLD,
        **{name: value for name, value in stored.items() if value is not None},
        "shapes": tuple(stored["shapes"] if variants else shapes.values()),
        "variants": tuple(variants or dict.fromkeys(cell.variant for cell in judged)),
        "baseline": baseline,
        "data": (),
        "sanitize": tuple(stored.get("sanitize") or ()),
        "beside": tuple(stored.get("beside") or ()),
        "magnitudes": tuple(stored.get("magnitudes") or ()),
        "shard": _build(Shard, stored["shard"]) if stored.get("shard") else None,
        "regimes": tuple(
            stored.get("regimes") or dict.fromkeys(cell.regime for cell in judged if cell.regime)
        ),
        "known_slower": tuple(_build(KnownSlower, each) for each in stored.get("known_slower", ())),
    }
    sweep = _build(Sweep, whole)
    if not 0 <= sweep.threshold < 1:
        raise ValueError("the threshold is not between 0 and 1")
    if len(sweep.magnitudes) not in (0, 2):
        raise ValueError("magnitudes is not the lowest and the highest")
    return sweep


@cache
def _hints(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _build(kind: type[T], line: dict[str, Any]) -> T:
    hints = _hints(kind)  # type: ignore[arg-type]
    known = {name: value for name, value in line.items() if name in hints and value is not None}
    for name, value in known.items():
        if not _fits(value, hints[name]):
            raise ValueError(f"{name} has the wrong type")
    return kind(**known)


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        return any(_fits(value, part) for part in parts)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(each, parts[1]) for each in value.values())
    if origin in (list, tuple):
        return isinstance(value, list | tuple) and all(_fits(each, parts[0]) for each in value)
    return hint is Any or isinstance(value, (int, float) if hint is float else hint)
