"""Writes records as one HTML page, which has no script and loads nothing."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from mkbench.judge.night import Night
from mkbench.judge.served import by_shape, grouped
from mkbench.judge.verdict import judge
from mkbench.record.types import FAILURES, Cell, Record
from mkbench.report import charts
from mkbench.report.medians import shape_heading
from mkbench.report.night import show_night
from mkbench.report.page import Page, plain
from mkbench.report.record import describe_run, show_record
from mkbench.report.roofline import show_bounds
from mkbench.report.roofline_chart import roofline
from mkbench.report.search import show_search
from mkbench.report.search_chart import best_against_time
from mkbench.report.steps_chart import step_bars
from mkbench.report.verdict import show_grids, show_served
from mkbench.spec.sweep import FLOOR, shape_text

_FULL_TINT = 2.0  # the ratio at which a cell's colour is strongest


def html_report(records: Sequence[Record], night: Night | None = None) -> str:
    opening = Page()
    if night:
        show_night(opening, night)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    series = grouped(records, _series_key).values()
    sections = [_section(sorted(each, key=lambda r: r.run.started)) for each in series]
    template = environment.get_template("report.html.j2")
    return template.render(night=night, opening=opening, sections=sections)


def _series_key(record: Record) -> tuple[object, ...]:
    run, sweep = record.run, record.run.sweep
    return sweep.name, sweep.family, sweep.shard, run.command, run.model, run.git.get("against")


def _section(runs: Sequence[Record]) -> dict[str, object]:
    """Gather what the template shows of a series of runs, which are given oldest first."""
    record = runs[-1]
    run, verdict = record.run, judge(record)
    served, tables = Page(), Page()
    show_record(tables, record, verdict)
    drawn, ratios = [charts.timelines(record.stamps), step_bars(record)], []
    if run.sweep.space:
        show_search(served, record, verdict)
        drawn += [best_against_time(record)]
    elif run.kind.timed:
        show_grids(served, record, verdict)
        show_served(served, record, verdict)
        show_bounds(served, record)
        drawn += [roofline(record)]
        drawn += [charts.against_knob(record), charts.distance_to_floor(record, verdict.rows)]
        drawn += [charts.history(runs)]
        ratios = [each for regime in run.sweep.regimes for each in _ratio_table(record, regime)]
    head = dict(title=f"{run.command} {run.sweep.name}", run=describe_run(run), verdict=verdict)
    return dict(head, served=served, charts=drawn, ratios=ratios, tables=tables)


def _ratio_table(record: Record, regime: str) -> Iterator[tuple[str, Page]]:
    """Yield a title and a table of every variant's time over the baseline's, if any has one."""
    sweep, page = record.run.sweep, Page()
    unit = sweep.baseline or next(filter(sweep.is_served, sweep.variants), None)
    variants = [each for each in sweep.variants if each != unit and each.lane != FLOOR]
    rows = []
    for cells in by_shape(record.cells, regime).values():
        found = {cell.variant: cell for cell in cells}
        unit_us = found[unit].median_us if unit in found else None
        ratios = (_ratio(found.get(variant), unit_us) for variant in variants)
        rows.append([(shape_text(cells[0].shape), ""), *ratios])
    if any(colour for row in rows for _, colour in row):
        page.table([shape_heading(record), *map(str, variants)], rows)
        yield f"Time over that of {unit}, in {regime}", page


def _ratio(cell: Cell | None, unit_us: float | None) -> tuple[str, str]:
    """Give a table's entry, whose style is its background colour."""
    if not (cell and cell.median_us and unit_us):
        return cell.status if cell and cell.status in FAILURES else "-", ""
    ratio = cell.median_us / unit_us
    strength = min(1.0, abs(math.log(ratio, _FULL_TINT)))
    return f"{ratio:.2f}", f"rgb({'11 98 176' if ratio < 1 else '213 94 0'} / {strength / 2:.2f})"
