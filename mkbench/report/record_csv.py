"""Writes a record as CSV, with one row for each cell."""

from typing import Any

from mkbench.report.csv_text import csv_text

_FIGURES = ("median_us", "spread", "gb_per_s", "units", "waves", "winner", "tied", "auto_pick")


def record_csv(document: dict[str, Any]) -> str:
    """Convert the --json document. A knob's column holds what was asked for, such as `auto`."""
    cells = document["cells"]
    fields, knobs = (
        list(dict.fromkeys(name for cell in cells for name in cell[part]))
        for part in ("shape", "knobs")
    )
    fixed = ("family", "lane", "regime", "status", "detail", "rounds", *_FIGURES)
    header = [
        "family",
        *(f"shape.{name}" if name in fixed else name for name in fields),
        "lane",
        *(f"knobs.{name}" if name in (*fixed, *fields) else name for name in knobs),
        *fixed[2:],
    ]
    rows = (
        [
            cell["family"],
            *map(cell["shape"].get, fields),
            cell["lane"],
            *map(cell["knobs"].get, knobs),
            *(cell[name] for name in ("regime", "status", "detail")),
            len(cell["samples_us"]),
            *(cell[name] for name in _FIGURES),
        ]
        for cell in cells
    )
    return csv_text(header, rows)
