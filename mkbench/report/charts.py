"""Draws the report's charts as SVG. Each function returns None if it has nothing to show."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from mkbench.judge.rivals import rival_pairs
from mkbench.judge.runs import is_headline
from mkbench.judge.served import Served, by_shape, rank, served_variants
from mkbench.record.types import Cell, Record, StampReading
from mkbench.report.page import plain
from mkbench.report.stamps import marks_in_order
from mkbench.spec.outline import AUTO
from mkbench.spec.sweep import FLOOR, Sweep, Variant, shape_text, value_text

MAX_PANELS, COLUMNS = 48, 4
MAX_UNITS = 2000  # rows of one timeline; more are thinned evenly
_STYLE: Any = {
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "mkbench",
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}
_SERVED, _FLOOR = "#0b62b0", "#6b7280"
_OTHERS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7c3aed", "#111827")


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: str

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


def against_knob(record: Record) -> Chart | None:
    sweep = record.run.sweep
    shapes = by_shape(record.cells, sweep.regimes[0]).values()
    if not (knob := _swept_knob(sweep)):
        return None
    timed = [c for c in shapes if any(e.samples_us and e.lane == sweep.served for e in c)]
    caption = f"Median µs in {sweep.regimes[0]}, with the baseline and the floor as level lines."
    title = f"Time against {knob}"
    return _panels(title, caption, timed, lambda axes, cells: _draw_knob(axes, cells, sweep, knob))


def _swept_knob(sweep: Sweep) -> str | None:
    own = [variant.knobs for variant in served_variants(sweep)]
    names = sorted({name for knobs in own for name in knobs}, key=lambda n: (n != "ksr", n))
    return next((n for n in names if len({k.get(n, AUTO) for k in own} - {AUTO}) > 1), None)


def _draw_knob(axes: Axes, cells: Sequence[Cell], sweep: Sweep, knob: str) -> None:
    fixed = [each for each in served_variants(sweep) if each.knobs.get(knob, AUTO) != AUTO]
    values = list(dict.fromkeys(variant.knobs[knob] for variant in fixed))
    if not any(isinstance(value, str) for value in values):
        values.sort()
    times = {cell.variant: cell.median_us for cell in cells if cell.median_us}
    lines: dict[Variant, list[float]] = {}
    for variant in fixed:
        rest = Variant(variant.lane, {k: v for k, v in variant.knobs.items() if k != knob})
        line = lines.setdefault(rest, [math.nan] * len(values))
        line[values.index(variant.knobs[knob])] = times.get(variant, math.nan)
    for (rest, line), colour in zip(lines.items(), (_SERVED, *_OTHERS[1:]), strict=False):
        axes.plot(line, marker="o", markersize=3.5, color=colour, label=_short(str(rest)))
    ranking = rank(sweep, cells)
    for chosen, name, style in (
        ({ranking.winner}, "fastest", dict(marker="*", markersize=9, color=_SERVED)),
        (ranking.picks, "auto picks", dict(marker="o", markersize=13, fillstyle="none", color="k")),
    ):
        for variant in (each for each in fixed if each in chosen and each in times):
            place = values.index(variant.knobs[knob])
            axes.plot(place, times[variant], linestyle="", label=name, **style)  # type: ignore[arg-type]
    levels = (sweep.baseline, _OTHERS[0], "--"), (Variant(FLOOR), _FLOOR, ":")
    for level, colour, dashes in levels:
        if level in times:
            axes.axhline(times[level], color=colour, linestyle=dashes, label=_short(str(level)))
    every = math.ceil(len(values) / 10)
    labels = [_short(value_text(value), 8) for value in values[::every]]
    axes.set_xticks(range(0, len(values), every), labels)
    axes.set(title=_short(shape_text(cells[0].shape)), xlabel=_short(knob), ylabel="µs")
    axes.set_xlim(-0.4, len(values) - 0.6)
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])


def distance_to_floor(record: Record, rows: Sequence[Served]) -> Chart | None:
    sweep, regime = record.run.sweep, record.run.sweep.regimes[0]
    shown = [(row.cell, row.over_floor) for row in rows if row.over_floor][:MAX_PANELS]
    if not shown:
        return None

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        multiples = [multiple for _, multiple in shown]
        bars = axes.barh(range(len(shown)), multiples, color=_SERVED, label=_short(sweep.served))
        over_the_line = dict(facecolor=_SERVED, linewidth=0, pad=0.5)
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white", bbox=over_the_line)
        _mark_other_lanes(axes, record, shown)
        axes.axvline(1, color="k", linestyle=":")
        axes.set_yticks(range(len(shown)), [_short(shape_text(cell.shape)) for cell, _ in shown])
        axes.invert_yaxis()
        axes.set_xlabel(f"time in {regime}, as a multiple of the floor")
        figure.legend(loc="outside upper center", ncols=5, frameon=False)

    caption = (
        f"The served lane's time in {regime}, over that of only reading its bytes. "
        "Each other lane is marked at its best knobs."
    )
    return _chart("Distance to the floor", caption, len(rows), (8, 1 + 0.26 * len(shown)), draw)


def _mark_other_lanes(axes: Axes, record: Record, shown: Sequence[tuple[Cell, float]]) -> None:
    """Mark the other lanes on each bar. `shown` has each bar's cell and multiple of the floor."""
    regime = record.run.sweep.regimes[0]
    rivals = [(lane, pairs) for (lane, of), pairs in rival_pairs(record).items() if of == regime]
    for (lane, pairs), colour, marker in zip(rivals, _OTHERS, "osD^vPX", strict=False):
        ratios = {own.key: (other.median_us or 0) / (own.median_us or 1) for own, other in pairs}
        multiples = [ratios.get(cell.key, math.nan) * multiple for cell, multiple in shown]
        axes.plot(multiples, range(len(shown)), marker, color=colour, label=_short(lane))


def timelines(readings: Sequence[StampReading]) -> Chart | None:
    colours: dict[str, str] = {}

    def draw(axes: Axes, reading: StampReading) -> None:
        units = reading.timeline[:: math.ceil(len(reading.timeline) / MAX_UNITS)]
        phases: dict[str, list[Any]] = {}
        for row, unit in enumerate(units):
            for begin, end in pairwise(marks_in_order(unit)):
                segment = [(unit[mark] / 1000, row) for mark in (begin, end)]
                phases.setdefault(f"until {end.replace('_', ' ')}", []).append(segment)
        for name, segments in phases.items():
            colour = colours.setdefault(name, ("#c7ccd4", _SERVED, *_OTHERS)[len(colours) % 9])
            width = min(8, 110 / len(units))
            drawn = LineCollection(segments, colors=colour, linewidths=width, rasterized=True)
            axes.add_collection(drawn).set_label(_short(name))
        axes.autoscale()
        title = f"{reading.variant} at {shape_text(reading.shape)}"
        axes.set(title=_short(title), xlabel="µs", ylabel="unit")

    caption = "Each unit of work in the launch of median span, from one mark to the next."
    return _panels("Stamp timelines", caption, [each for each in readings if each.timeline], draw)


def history(records: Sequence[Record]) -> Chart | None:
    """Chart each shape's times over a series of records, which are given oldest first."""
    run = records[-1].run
    by_key = [{cell.key: cell.median_us for cell in record.cells} for record in records]
    shapes = by_shape(records[-1].cells, run.sweep.regimes[0]).values()
    every = math.ceil(len(records) / 4)
    ticks = range((len(records) - 1) % every, len(records), every)
    named = (records[index].run for index in ticks)
    dates = ((each.started, str(each.git.get("commit") or "")) for each in named)
    labels = [f"{plain(started[5:10])}\n{plain(commit[:7])}" for started, commit in dates]

    def draw(axes: Axes, cells: Sequence[Cell]) -> None:
        timed = [cell for cell in cells if cell.samples_us]
        served = [cell for cell in timed if is_headline(run, cell)] or timed[:1]
        others = [c for c in timed if c.variant in (run.sweep.baseline, Variant(FLOOR))]
        for cell in (*served, *(each for each in others if each not in served)):
            colour = _SERVED if cell in served else _FLOOR if cell.lane == FLOOR else _OTHERS[0]
            line = [times.get(cell.key) or math.nan for times in by_key]
            axes.plot(line, marker="o", markersize=3, color=colour, label=_short(str(cell.variant)))
        axes.set_xticks(ticks, labels, fontsize=7)
        axes.set(title=_short(shape_text(cells[0].shape)), ylabel="µs")
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])

    timed_shapes = [cells for cells in shapes if any(cell.samples_us for cell in cells)]
    caption = f"Median µs in {run.sweep.regimes[0]} over {len(records)} runs, by date and commit."
    return _panels("History", caption, timed_shapes if len(records) > 1 else [], draw)


def _panels(
    title: str, caption: str, items: Sequence[Any], draw: Callable[[Axes, Any], None]
) -> Chart | None:
    if not (shown := items[:MAX_PANELS]):
        return None
    columns, rows = min(COLUMNS, len(shown)), math.ceil(len(shown) / COLUMNS)

    def draw_all(figure: Figure) -> None:
        legend: dict[object, Any] = {}
        for index, item in enumerate(shown, 1):
            draw(axes := figure.add_subplot(rows, columns, index), item)
            legend |= {each.get_label(): each for each in (*axes.lines, *axes.collections)}
        style: Any = dict(loc="outside upper left", ncols=2 + columns, frameon=False)
        figure.legend(list(legend.values()), list(map(str, legend)), **style)

    return _chart(title, caption, len(items), (max(6, 2.8 * columns), 0.4 + 2.1 * rows), draw_all)


def _chart(
    title: str, caption: str, items: int, size: tuple[float, float], draw: Callable[[Figure], None]
) -> Chart:
    """Draw a figure in the charts' style. If it shows only some of its items, say so."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a missing one is harmless: browsers set text
        draw(figure := Figure(figsize=size, layout="constrained"))
        figure.savefig(image := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    cut = f" These are the first {MAX_PANELS} of {items}." if items > MAX_PANELS else ""
    return Chart(title, caption + cut, image.getvalue().decode())


def _short(text: str, most: int = 36) -> str:
    return plain(text if len(text) <= most else text[: most - 2] + "..")
