from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mkbench.cli.common import MeasuringCommand, exits, lane_option, measuring_options
from mkbench.cli.perfetto import perfetto_option, require_folder, write_timeline
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import REGIMES, Sweep


@click.command("stamps", cls=MeasuringCommand)
@exits
@measuring_options
@lane_option("served")
@click.option("--regime", type=click.Choice(REGIMES), help="[default: the sweep's first]")
@perfetto_option("every block")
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

    require_folder(perfetto)
    record, path = measure(STAMPS, target, narrow, **options)
    if perfetto and record.stamps:
        write_timeline(perfetto, perfetto_trace(record), path)
    return report(record, path)
