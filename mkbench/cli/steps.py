import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mkbench.cli.common import MeasuringCommand, exits, lane_option, measuring_options, warn
from mkbench.errors import BadInput, os_errors_as
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Sweep


@click.command("steps", cls=MeasuringCommand)
@exits
@measuring_options
@lane_option("served")
@click.option(
    "--perfetto",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write a timeline of the steps, for ui.perfetto.dev.",
)
@click.argument("target")
def command(target: str, perfetto: Path | None, **options: Any) -> int:
    """Show where the time goes in a lane of many launches.

    TARGET is as for `sweep`. Each lane runs as it is served, or as the baseline.
    """
    from mkbench.cli.measure import measure, report
    from mkbench.engine.jobs.steps import STEPS
    from mkbench.report.steps import perfetto_trace
    from mkbench.spec.narrow import Choice, main_cells

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        return replace(main_cells(sweep, family, choice), regimes=("chain",))

    if perfetto and not perfetto.parent.is_dir():
        raise BadInput(f"--perfetto: there is no folder {perfetto.parent}")
    record, path = measure(STEPS, target, narrow, **options)
    if perfetto and record.steps:
        with os_errors_as(BadInput, f"cannot write {perfetto}", f"see {path}"):
            perfetto.write_text(json.dumps(perfetto_trace(record)))
        warn(f"Timeline: {perfetto}")
    return report(record, path)
