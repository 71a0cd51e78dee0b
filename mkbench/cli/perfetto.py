"""The --perfetto option of `stamps` and `steps`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mkbench.cli.common import warn
from mkbench.errors import BadInput, os_errors_as


def perfetto_option(timeline_of: str) -> Callable[[Any], Any]:
    return click.option(
        "--perfetto",
        type=click.Path(dir_okay=False, writable=True, path_type=Path),
        help=f"Also write a timeline of {timeline_of}, for ui.perfetto.dev.",
    )


def require_folder(perfetto: Path | None) -> None:
    if perfetto and not perfetto.parent.is_dir():
        raise BadInput(f"--perfetto: there is no folder {perfetto.parent}")


def write_timeline(perfetto: Path, trace: dict[str, Any], record: Path) -> None:
    with os_errors_as(BadInput, f"cannot write {perfetto}", f"see {record}"):
        perfetto.write_text(json.dumps(trace))
    warn(f"Timeline: {perfetto}")
