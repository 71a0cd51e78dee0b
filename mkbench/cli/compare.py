from pathlib import Path

import click

from mkbench.cli.common import exits, print_json, threshold_option


@click.command("compare")
@exits
@threshold_option
@click.option("--all", "everything", is_flag=True, help="List the unchanged cells too.")
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
def command(old: Path, new: Path, threshold: float | None, everything: bool, as_json: bool) -> int:
    """Judge one record against an older one, cell by cell. Needs no GPU."""
    from mkbench.judge.runs import compare_runs
    from mkbench.record.reader import read_record
    from mkbench.report.runs import comparison_document, show_comparison
    from mkbench.report.terminal import Terminal

    found = compare_runs(read_record(old), read_record(new), threshold)
    if as_json:
        print_json(comparison_document(found))
    else:
        terminal = Terminal()
        show_comparison(terminal, found, everything=everything)
        terminal.verdict(found.verdict.word, found.verdict.reason)
    return found.verdict.exit_code
