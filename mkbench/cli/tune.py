from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from mkbench.cli import common
from mkbench.cli.common import conclude, exits, fraction, output_option, warn, was_typed
from mkbench.errors import BadInput
from mkbench.files import first_bytes, refuse_to_overwrite, write_whole
from mkbench.record.reader import read_record
from mkbench.record.types import Record
from mkbench.record.writer import is_record
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import REGIMES, Sweep
from mkbench.spec.table import Table, read_table


@click.command("tune", cls=common.MeasuringCommand)
@exits
@common.measuring_options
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
    **options: Any,
) -> int:
    """Hold the served lane's rule against the best cell of each shape.

    SWEEP is a target as for `sweep`. A RECORD of one needs no GPU.
    """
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
    return conclude(verdict, document, lambda out: show_tuning(out, record, tuning, verdict), path)


def _read(path: Path, regime: str | None, options: dict[str, Any]) -> Record:
    for option in click.get_current_context().command.params:
        if option.name in options and was_typed(option.name):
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
) -> tuple[Record, Path]:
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
    from mkbench.report.c_header import FIRST_LINE

    refuse_to_overwrite(table, [*others, *filter(None, [header])], "--table")
    refuse_to_overwrite(header, others, "--header")
    start = FIRST_LINE.encode()
    if header and first_bytes(header, len(start)) not in (b"", start):
        raise BadInput(f"--header: `mkbench tune` did not write {header}, so it is not replaced")


def _table_of(path: Path | None, family: str, lane: str) -> Table:
    """Reads the table that is there already, and refuses one of another lane."""
    found = (path and read_table(path)) or Table(family, lane, ())
    if (found.family, found.lane) != (family, lane):
        raise BadInput(f"--table: {path} is for {found.lane} of {found.family}; name another file")
    return found


def _write(winners: Table, table: Path | None, header: Path | None) -> None:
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
