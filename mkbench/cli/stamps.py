import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mkbench.cli.common import MeasuringCommand, exits, lane_option, measuring_options, warn
from mkbench.errors import BadInput, os_errors_as
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import REGIMES, Sweep


@click.command("stamps", cls=MeasuringCommand)
@exits
@measuring_options
@lane_option("served")
@click.option("--regime", type=click.Choice(REGIMES), help="[default: the sweep's first]")
@click.option(
    "--perfetto",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write a timeline of every block, for ui.perfetto.dev.",
)
@click.argument("target", default="ksr")
def command(target: str, regime: str | None, perfetto: Path | None, **options: Any) -> int:
    """Show where the time goes inside a kernel.

    TARGET is as for `sweep`, and defaults to ksr. Each lane runs as it is served, or as the
    baseline; a lane that the sweep gives only other knobs runs with all of those.
    """
    from mkbench.cli.measure import measure, report
    from mkbench.engine.jobs.stamps import STAMPS
    from mkbench.report.stamps import perfetto_trace
    from mkbench.spec.narrow import Choice, main_cells

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        sweep = main_cells(sweep, family, choice)
        return replace(sweep, regimes=(regime or sweep.regimes[0],))

    if perfetto and not perfetto.parent.is_dir():
        raise BadInput(f"--perfetto: there is no folder {perfetto.parent}")
    record, path = measure(STAMPS, target, narrow, **options)
    if perfetto and record.stamps:
        with os_errors_as(BadInput, f"cannot write {perfetto}", f"see {path}"):
            perfetto.write_text(json.dumps(perfetto_trace(record)))
        warn(f"Timeline: {perfetto}")
    return report(record, path)
