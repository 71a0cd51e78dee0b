from functools import partial
from pathlib import Path
from typing import Any

import click

from mkbench.cli import common
from mkbench.cli.common import exits, output_option
from mkbench.errors import BadInput


@click.command("profile")
@exits
@common.shape_option
@click.option("--lane", metavar="NAME", help="[default: the served lane]")
@common.set_option
@output_option("--export", "Also keep Nsight Compute's full report, with sources, as a .ncu-rep.")
@common.out_option
@common.timeout_option
@common.wait_option(600)
@click.argument("target", default="ksr")
def command(target: str, lane: str | None, export: Path | None, **options: Any) -> int:
    """Run one cell under Nsight Compute: DRAM, occupancy, local memory and stalls.

    TARGET is as for `sweep`, and defaults to ksr. With no --shape it is the first shape.
    """
    from mkbench.cli.measure import measure, report
    from mkbench.engine.jobs.profile import PROFILE
    from mkbench.files import refuse_to_overwrite
    from mkbench.spec.narrow import one_cell
    from mkbench.supervisor.profiler import find_profiler, profile_cell

    if export and not export.parent.is_dir():
        raise BadInput(f"--export: there is no folder {export.parent}")
    refuse_to_overwrite(export, filter(None, [options["out"]]), "--export", ".ncu-rep")
    find_profiler()
    options |= dict(lanes=(lane,) if lane else (), device="cuda")
    task = partial(profile_cell, export)
    return report(*measure(PROFILE, target, one_cell, task=task, **options))
