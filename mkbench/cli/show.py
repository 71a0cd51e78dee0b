from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mkbench.cli.common import all_option, conclude, exits, output_option
from mkbench.errors import BadInput

if TYPE_CHECKING:
    from mkbench.record.types import Record
    from mkbench.report.several import Judged

_PATH = click.Path(path_type=Path)


@click.command("show")
@exits
@output_option("--csv", "Also write every cell's figures.")
@output_option("--markdown", "Also write the tables and the verdict.")
@output_option("--chart", "Also draw each lane's or step's distance to the floor, as SVG.")
@click.option("--baseline", metavar="LANE", help="Judge against this lane of the record instead.")
@all_option
@click.argument("record", type=_PATH)
@click.argument("more", nargs=-1, type=_PATH, metavar="[RECORD]...")
def command(
    record: Path,
    more: tuple[Path, ...],
    baseline: str | None,
    csv: Path | None,
    markdown: Path | None,
    chart: Path | None,
) -> int:
    """Print each record's tables and judge it again. Needs no GPU.

    Of several records, the worst verdict is the command's.
    """
    from mkbench.cli.measure import report
    from mkbench.files import refuse_to_overwrite, write_whole
    from mkbench.judge.verdict import judge
    from mkbench.record.reader import read_records
    from mkbench.report import several
    from mkbench.report.record import record_markdown
    from mkbench.report.record_csv import record_csv

    paths = [record, *more]
    refuse_to_overwrite(csv, [*paths, markdown or record], "--csv", ".csv")
    refuse_to_overwrite(markdown, paths, "--markdown", ".md")
    refuse_to_overwrite(chart, [*paths, csv or record, markdown or record], "--chart", ".svg")
    if chart and more:
        raise BadInput("--chart draws one record; `mkbench report` draws several")
    records = {path: _against(baseline, path, each) for path, each in read_records(paths).items()}
    judged = {path: (each, judge(each)) for path, each in records.items()}
    if chart:
        write_whole(chart, _chart(record, judged))
    if csv:
        write_whole(csv, record_csv(several.documents_of(judged), named=bool(more)))
    if markdown:
        text = several.each_markdown(judged) if more else record_markdown(*judged[record])
        write_whole(markdown, text)
    if not more:
        return report(records[record], record)
    return conclude(
        several.worst_verdict(judged),
        lambda: {"records": several.documents_of(judged)},
        lambda out: several.show_each(out, judged),
    )


def _against(baseline: str | None, path: Path, record: "Record") -> "Record":
    from mkbench.spec.baseline import with_recorded_baseline

    if baseline is None:
        return record
    if not record.run.kind.timed or record.run.calibration:
        raise BadInput(f"{path}: --baseline needs the record of a sweep")
    try:
        sweep = with_recorded_baseline(baseline, record.run.sweep)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from error
    return replace(record, run=replace(record.run, sweep=sweep))


def _chart(path: Path, judged: "Judged") -> str:
    from mkbench.report.charts import distance_to_floor
    from mkbench.report.steps_chart import step_bars

    record, verdict = judged[path]
    if not (drawn := step_bars(record) or distance_to_floor(record, verdict.rows)):
        raise BadInput(f"--chart: {path} has no served cell that was timed beside the floor")
    return drawn.svg
