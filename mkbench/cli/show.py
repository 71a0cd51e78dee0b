from pathlib import Path

import click

from mkbench.cli.common import exits, output_option


@click.command("show")
@exits
@output_option("--csv", "Also write every cell's figures.")
@output_option("--markdown", "Also write the tables and the verdict.")
@output_option("--chart", "Also draw each lane's distance to the floor, as SVG.")
@click.argument("record", type=click.Path(path_type=Path))
def command(record: Path, csv: Path | None, markdown: Path | None, chart: Path | None) -> int:
    """Print a record's tables and judge it again. Needs no GPU."""
    from mkbench.cli.measure import report
    from mkbench.errors import BadInput
    from mkbench.files import refuse_to_overwrite, write_whole
    from mkbench.judge.verdict import judge
    from mkbench.record.reader import read_record
    from mkbench.report.document import record_document
    from mkbench.report.record import record_markdown
    from mkbench.report.record_csv import record_csv

    refuse_to_overwrite(csv, [record, markdown or record], "--csv", ".csv")
    refuse_to_overwrite(markdown, [record], "--markdown", ".md")
    refuse_to_overwrite(chart, [record, csv or record, markdown or record], "--chart", ".svg")
    read = read_record(record)
    if chart:
        from mkbench.report.charts import distance_to_floor

        if not (drawn := distance_to_floor(read, judge(read).rows)):
            raise BadInput(f"--chart: {record} has no served cell that was timed beside the floor")
        write_whole(chart, drawn.svg)
    if csv:
        write_whole(csv, record_csv(record_document(read, judge(read))))
    if markdown:
        write_whole(markdown, record_markdown(read, judge(read)))
    return report(read, record)
