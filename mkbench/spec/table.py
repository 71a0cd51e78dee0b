"""The table of winners that `mkbench tune` writes and a lane loads."""

import json
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path

import msgspec

from mkbench.errors import BadInput, unknown
from mkbench.spec.gpu import Gpu
from mkbench.spec.outline import AUTO
from mkbench.spec.steps import Value
from mkbench.spec.sweep import Shape, Variant, shape_key

SCHEMA = 1
MAX_BYTES = 64 << 20
BESIDE_A_FAMILY = "winners.json"


@dataclass(frozen=True)
class Row:
    gpu: str
    sms: int | None
    shape: Shape
    knobs: dict[str, Value]


@dataclass(frozen=True)
class Table:
    family: str
    lane: str
    rows: tuple[Row, ...]

    def updated(self, newer: "Table") -> "Table":
        """Takes in the newer table's rows. Other GPUs and other shapes keep theirs."""
        rows = {(r.gpu, r.sms, shape_key(r.shape)): r for r in (*self.rows, *newer.rows)}
        return replace(self, rows=tuple(rows.values()))

    def text(self) -> str:
        """Writes JSON with a row to a line, so that a diff shows which winners changed."""
        head = json.dumps({"schema": SCHEMA, "family": self.family, "lane": self.lane})
        rows = ",\n".join(f"  {json.dumps(asdict(row))}" for row in self.rows)
        return f'{head[:-1]}, "rows": [\n{rows}\n]}}\n'


def tuned(path: str | Path, gpu: Gpu, /, **shape: Value) -> dict[str, Value]:
    """Returns the knobs that won on this model of GPU, on the first shape with these values.

    With no such row, or no file yet, there are none, and the lane's own rule must decide.
    """
    table = read_table(Path(path))
    rows = [r for r in table.rows if (r.gpu, r.sms) == (gpu.name, gpu.sms)] if table else []
    fields = dict.fromkeys(name for row in rows for name in row.shape)
    if rows and (strangers := [name for name in shape if name not in fields]):
        raise BadInput(f"{path}: {unknown('shape field', strangers[0], fields)}")
    return next((dict(row.knobs) for row in rows if shape.items() <= row.shape.items()), {})


def winners_for(folder: Path, family: str, lane: str, path: Path | None) -> Table | None:
    """Reads the table that the user named for a lane, or else the one in its family's folder."""
    if path is None:
        table = read_table(folder / BESIDE_A_FAMILY)
        return table if table and table.lane == lane else None
    table = existing_table(path)
    if (table.family, table.lane) != (family, lane):
        wanted = f"lane {lane} of {family}"
        raise BadInput(f"{path} is for lane {table.lane} of {table.family}, and not for {wanted}")
    return table


def with_winner(
    variant: Variant, table: Table | None, gpu: Gpu, shape: Shape, defaults: Shape
) -> Variant:
    """Adds the knobs that won on this GPU and shape, unless one of them is set otherwise."""
    asked = {knob: value for knob, value in variant.knobs.items() if value != AUTO}
    for row in table.rows if table else ():
        fits = (row.gpu, row.sms) == (gpu.name, gpu.sms)
        agrees = row.knobs | asked == asked | row.knobs
        if fits and agrees and shape.items() <= (defaults | row.shape).items():
            return Variant(variant.lane, variant.knobs | row.knobs)
    return variant


def existing_table(path: Path) -> Table:
    if not (table := read_table(path)):
        raise BadInput(f"there is no table {path}; `tune` and `search` write one with --table")
    return table


def read_table(path: Path) -> Table | None:
    """Reads a table of winners, or returns None if the file is missing or empty."""
    try:
        if not path.exists():
            return None
        if not path.is_file():
            raise BadInput(f"{path}: a table must be a file")
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path}: over the limit of 64 MiB for a table")
        return _parse(content) if (content := path.read_bytes()) else None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except (KeyError, RecursionError, ValueError, msgspec.ValidationError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else error
        raise BadInput(f"{path}: not a table from `mkbench tune`: {cause}") from error


@lru_cache(maxsize=4)  # a lane loads its table each time that it plans
def _parse(content: bytes) -> Table:
    stored = json.loads(content)
    if not isinstance(stored, dict):
        raise ValueError("it is no JSON object")
    if stored["schema"] != SCHEMA:
        raise ValueError(f"it has schema {stored['schema']!r}, and this mkbench reads {SCHEMA}")
    return msgspec.convert(stored, Table)
