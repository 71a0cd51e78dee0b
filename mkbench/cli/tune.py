from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from mkbench.cli import common
from mkbench.cli.common import conclude, exits, fraction
from mkbench.cli.winners import WinnerFiles, winner_options
from mkbench.errors import BadInput
from mkbench.record.types import Record
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import REGIMES, Sweep


@click.command("tune", cls=common.MeasuringCommand)
@exits
@common.measuring_options
@click.option("--lane", metavar="NAME", help="The lane to tune.  [default: the served one]")
@click.option("--regime", type=click.Choice(REGIMES), help="[default: the sweep's first]")
@winner_options
@click.option("--max-geomean", metavar="4%", callback=fraction, help="Fail on more regret.")
@click.option("--max-worst", metavar="15%", callback=fraction, help="Fail on more, on any shape.")
@click.argument("target", metavar="SWEEP|RECORD")
def command(
    target: str,
    lane: str | None,
    regime: str | None,
    table: Path | None,
    header: Path | None,
    triton: Path | None,
    max_geomean: float | None,
    max_worst: float | None,
    **options: Any,
) -> int:
    """Hold a lane's rule, or else its default, against the best cell of each shape.

    SWEEP is a target as for `sweep`. A RECORD of one, or of a search, needs no GPU.
    """
    from mkbench.cli.measure import report
    from mkbench.judge.regret import Limits, judge_tuning, of_lane, tune
    from mkbench.report.regret import show_tuning, tuning_document, winners_table
    from mkbench.report.search import search_table

    files = WinnerFiles(table, header, triton)
    files.check(Path(target), options["out"])
    if common.names_a_record(target):
        record, path = of_lane(_read(Path(target), regime, options), lane), Path(target)
    else:
        record, path = _measure(target, lane, regime, files, options)
    if record.run.sweep.space:
        if max_geomean is not None or max_worst is not None:
            raise BadInput(f"{path} is the record of a search, which measures no regret to limit")
        files.write(search_table(record))
        return report(record, path)
    tuning = tune(record, regime or record.run.sweep.regimes[0])
    verdict = judge_tuning(record, tuning, Limits(max_geomean, max_worst))
    files.write(winners_table(record.run, tuning))
    document = partial(tuning_document, record.run, tuning, verdict)
    return conclude(verdict, document, lambda out: show_tuning(out, record, tuning, verdict), path)


def _read(path: Path, regime: str | None, options: dict[str, Any]) -> Record:
    record = common.record_in_place_of_a_run(path, options)
    run = record.run
    if not run.kind.timed or run.calibration:
        raise BadInput(f"{path} is no record of `mkbench sweep`, so it holds no race to tune on")
    if regime and regime not in run.regimes:
        raise BadInput(f"--regime: {path} has only {', '.join(run.sweep.regimes)}")
    return record


def _measure(
    target: str, lane: str | None, regime: str | None, files: WinnerFiles, options: dict[str, Any]
) -> tuple[Record, Path]:
    from mkbench.cli.measure import measure
    from mkbench.engine.jobs.sweep import SWEEP
    from mkbench.judge.regret import with_its_rule
    from mkbench.spec.narrow import Choice, narrowed, serving

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        sweep = replace(serving(sweep, family, lane), regimes=(regime or sweep.regimes[0],))
        files.present_table(sweep.family, sweep.served)
        return with_its_rule(narrowed(sweep, family, choice))

    return measure(SWEEP, target, narrow, **options)
