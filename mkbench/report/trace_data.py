"""Writes the analysis of one trace, or of two, as JSON and as CSV."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import msgspec

from mkbench.report.csv_text import csv_text
from mkbench.trace.analysis import Analysis
from mkbench.trace.positions import Pair, Position

_COLUMNS = [field.name for field in fields(Position)]


def trace_document(found: Analysis) -> dict[str, Any]:
    return dict(msgspec.to_builtins(found))


def pairs_document(a: Analysis, b: Analysis, pairs: Sequence[Pair]) -> dict[str, Any]:
    rows = [
        {side: each and each.position for side, each in vars(pair).items()}
        | dict(change_us=pair.change_us, ratio=pair.ratio)
        for pair in pairs
    ]
    return {"a": trace_document(a), "b": trace_document(b), "pairs": rows}


def positions_csv(positions: Sequence[Position]) -> str:
    return csv_text(_COLUMNS, map(_row, positions))


def pairs_csv(pairs: Sequence[Pair]) -> str:
    header = [*(f"{side}_{name}" for side in "ab" for name in _COLUMNS), "change_us", "ratio"]
    return csv_text(header, ([*_row(p.a), *_row(p.b), p.change_us, p.ratio] for p in pairs))


def _row(position: Position | None) -> list[object]:
    values = (getattr(position, name, None) for name in _COLUMNS)
    return ["x".join(map(str, each)) if isinstance(each, tuple) else each for each in values]
