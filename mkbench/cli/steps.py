from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mkbench.cli.common import MeasuringCommand, exits, lane_option, measuring_options
from mkbench.cli.perfetto import perfetto_option, require_folder, write_timeline
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import Sweep


@click.command("steps", cls=MeasuringCommand)
@exits
@measuring_options
@lane_option("served")
@perfetto_option("the steps")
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

    require_folder(perfetto)
    record, path = measure(STEPS, target, narrow, **options)
    if perfetto and record.steps:
        write_timeline(perfetto, perfetto_trace(record), path)
    return report(record, path)
