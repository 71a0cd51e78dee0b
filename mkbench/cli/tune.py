from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mkbench.cli.common import (
    MeasuringCommand,
    exits,
    fraction,
    measuring_options,
    output_option,
    warn,
)
from mkbench.errors import BadInput
from mkbench.record.writer import is_record
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import REGIMES, Sweep

if TYPE_CHECKING:
    from mkbench.record.types import Record
    from mkbench.spec.table import Table


@click.command("tune", cls=MeasuringCommand)
@exits
@measuring_options
@click.option("--regime", type=click.Choice(REGIMES), help="[default: the sweep's first]")
@output_option("--table", "Write the winners as JSON for a lane to load. Other rows are kept.")
@output_option("--header", "Write the winners, or with --table all its rows, as a C header.")
@click.option("--max-geomean", metavar="4%", callback=fraction, help="Fail on more regret.")
@click.option("--max-worst", metavar="15%", callback=fraction, help="Fail on more, on any shape.")
@click.argument("target", metavar="SWEEP|RECORD")
def command(
    target: str,
    regime: str | None,
    table: Path | None,
    header: Path | None,
    max_geomean: float | None,
    max_worst: float | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Hold the served lane's rule against the best cell of each shape.

    SWEEP is a target as for `sweep`. A RECORD of one needs no GPU.
    """
    from mkbench.cli.output import conclude
    from mkbench.judge.regret import Limits, judge_tuning, tune
    from mkbench.report.regret import show_tuning, tuning_document, winners_table

    _check_outputs(table, header, [Path(target), *filter(None, [options["out"]])])
    if target.endswith(".jsonl") or is_record(Path(target)):
        record, path = _read(Path(target), regime, options), Path(target)
    else:
        record, path = _measure(target, regime, table, options)
    tuning = tune(record, regime or record.run.sweep.regimes[0])
    verdict = judge_tuning(record, tuning, Limits(max_geomean, max_worst))
    if table or header:
        _write(winners_table(record.run, tuning), table, header)
    document = partial(tuning_document, record.run, tuning, verdict)
    return conclude(
        verdict, as_json, document, lambda o: show_tuning(o, record, tuning, verdict), path
    )


def _read(path: Path, regime: str | None, options: dict[str, Any]) -> "Record":
    from mkbench.record.reader import read_record

    context = click.get_current_context()
    for option in (each for each in context.command.params if each.name in options):
        if context.get_parameter_source(option.name or "") is not click.ParameterSource.DEFAULT:
            raise BadInput(f"{option.opts[0]} is for a sweep to be run, and {path} is a record")
    record = read_record(path)
    run = record.run
    if not run.kind.timed or run.calibration:
        raise BadInput(f"{path} is no record of `mkbench sweep`, so it holds no race to tune on")
    if regime and regime not in run.regimes:
        raise BadInput(f"--regime: {path} has only {', '.join(run.sweep.regimes)}")
    return record


def _measure(
    target: str, regime: str | None, table: Path | None, options: dict[str, Any]
) -> tuple["Record", Path]:
    from mkbench.cli.measure import measure
    from mkbench.engine.jobs.sweep import SWEEP
    from mkbench.judge.regret import with_its_rule
    from mkbench.spec.narrow import Choice, narrowed

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        _table_of(table, sweep.family, sweep.served)
        sweep = replace(sweep, baseline=None, regimes=(regime or sweep.regimes[0],))
        return with_its_rule(narrowed(sweep, family, choice))

    return measure(SWEEP, target, narrow, lanes=("served",), **options)


def _check_outputs(table: Path | None, header: Path | None, others: list[Path]) -> None:
    from mkbench.files import refuse_to_overwrite, starts_otherwise
    from mkbench.report.c_header import FIRST_LINE

    refuse_to_overwrite(table, [*others, *filter(None, [header])], "--table")
    refuse_to_overwrite(header, others, "--header")
    if header and starts_otherwise(header, FIRST_LINE):
        raise BadInput(f"--header: `mkbench tune` did not write {header}, so it is not replaced")


def _table_of(path: Path | None, family: str, lane: str) -> "Table":
    """Reads the table that is there already, and refuses one of another lane."""
    from mkbench.spec.table import Table, read_table

    found = (path and read_table(path)) or Table(family, lane, ())
    if (found.family, found.lane) != (family, lane):
        raise BadInput(f"--table: {path} is for {found.lane} of {found.family}; name another file")
    return found


def _write(winners: "Table", table: Path | None, header: Path | None) -> None:
    from mkbench.files import write_whole
    from mkbench.report.c_header import c_header

    if not winners.rows:
        warn("No shape has a winner, so no table and no header is written.")
        return
    whole = _table_of(table, winners.family, winners.lane).updated(winners)
    if table:
        write_whole(table, whole.text())
        warn(f"Table: {table}")
    if header:
        write_whole(header, c_header(whole))
        warn(f"Header: {header}")
