from typing import Any

import click

from mkbench.cli.common import exits, measuring_options


@click.command("sweep")
@exits
@measuring_options
@click.option(
    "--against",
    metavar="REV|PIN",
    help="Race the served lane against itself at a git revision, or at another pin.",
)
@click.argument("target", metavar="NAME|FILE|FOLDER")
def command(target: str, as_json: bool, **options: Any) -> int:
    """Check, time and judge every cell.

    The target is a shipped sweep or family (see `mkbench list`), a sweep file, a folder with a
    family.py, or a pin file.
    """
    from mkbench.cli.measure import measure, report

    return report(*measure("sweep", target, **options), as_json)
