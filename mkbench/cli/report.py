from pathlib import Path

import click

from mkbench.cli.common import exits, json_or_terminal, output_option


@click.command("report")
@exits
@output_option("--out", "The page to write.", default="report.html")
@click.argument("records", nargs=-1, required=True, type=click.Path(path_type=Path))
def command(records: tuple[Path, ...], out: Path) -> int:
    """Write records as one self-contained HTML page. Needs no GPU.

    Of several runs of one sweep on one model of GPU, the latest is shown whole, and all as its
    history.
    """
    from mkbench.files import refuse_to_overwrite, write_whole
    from mkbench.record.reader import read_records
    from mkbench.report.html import html_report

    refuse_to_overwrite(out, records, "--out", ".html")
    write_whole(out, html_report(list(read_records(records).values())))
    if terminal := json_or_terminal(lambda: {"report": str(out), "exit_code": 0}):
        terminal.line(f"Report: {out}")
    return 0
