from pathlib import Path

import click

from mkbench.cli.common import exits


@click.command("show")
@exits
@click.argument("record", type=click.Path(path_type=Path))
def command(record: Path, as_json: bool) -> int:
    """Print a record's tables and judge it again. Needs no GPU."""
    from mkbench.cli.measure import report
    from mkbench.record.reader import read_record

    return report(read_record(record), record, as_json)
