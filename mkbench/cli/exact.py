from typing import Any

import click

from mkbench.cli.common import exits, lane_option, measuring_options


@click.command("exact")
@exits
@measuring_options
@lane_option
@click.argument("target", default="ksr")
def command(target: str, lane: str, as_json: bool, **options: Any) -> int:
    """Check exactness only, on the sweep's cells and those of its `exact:` section.

    TARGET is as for `sweep`, and defaults to ksr.
    """
    from mkbench.cli.measure import measure, report
    from mkbench.run.measure import exact_cells

    return report(*measure("exact", target, exact_cells(lane), **options), as_json)
