"""Writes a record as CSV, with one row for each cell."""

from typing import Any

from mkbench.report.csv_text import csv_text

_FIGURES = ("median_us", "spread", "gb_per_s", "units", "waves", "winner", "tied", "auto_pick")
_OUTCOME = ("regime", "status", "detail", "rounds", *_FIGURES)


def record_csv(document: dict[str, Any]) -> str:
    """Convert the --json document. A knob's column holds what was asked for, such as `auto`."""
    cells = [cell | {"rounds": len(cell["samples_us"])} for cell in document["cells"]]
    fields, knobs = (
        list(dict.fromkeys(name for cell in cells for name in cell[part]))
        for part in ("shape", "knobs")
    )
    fixed = ("family", "lane", *_OUTCOME)
    header = [
        "family",
        *(f"shape.{name}" if name in fixed else name for name in fields),
        "lane",
        *(f"knobs.{name}" if name in (*fixed, *fields) else name for name in knobs),
        *_OUTCOME,
    ]
    rows = []
    for cell in cells:
        shape, settings = map(cell["shape"].get, fields), map(cell["knobs"].get, knobs)
        rows.append([cell["family"], *shape, cell["lane"], *settings, *map(cell.get, _OUTCOME)])
    return csv_text(header, rows)
