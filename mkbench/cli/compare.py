from functools import partial
from pathlib import Path

import click

from mkbench.cli.common import conclude, exits, threshold_option


@click.command("compare")
@exits
@threshold_option
@click.option("--all", "everything", is_flag=True, help="List the unchanged cells too.")
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
def command(old: Path, new: Path, threshold: float | None, everything: bool) -> int:
    """Judge one record against an older one, cell by cell. Needs no GPU."""
    from mkbench.judge.runs import compare_runs
    from mkbench.record.reader import read_record
    from mkbench.report.runs import comparison_document, show_comparison

    found = compare_runs(read_record(old), read_record(new), threshold)
    show = partial(show_comparison, found=found, everything=everything)
    return conclude(found.verdict, lambda: comparison_document(found), show)
