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
    from mkbench.spec.outline import Outline
    from mkbench.spec.sweep import Sweep
    from mkbench.spec.target import with_exact_cells, with_lanes

    def narrow(sweep: Sweep, family: Outline) -> Sweep:
        return with_lanes(with_exact_cells(sweep), lane, family)

    return report(*measure("exact", target, narrow, **options), as_json)
