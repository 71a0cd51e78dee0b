"""Draws what each kind of step adds to a lane, beside its floor."""

from matplotlib.figure import Figure

from mkbench.judge.steps import Kind, kinds_of
from mkbench.record.types import Record
from mkbench.report.drawing import GREY, MAX_PANELS, SERVED, Chart, chart, short
from mkbench.report.steps import title_of

MOST_BARS = 24


def step_bars(record: Record) -> Chart | None:
    """The kinds that repeat are one layer, and lie end to end as in a timeline."""
    if not (readings := record.steps[:MAX_PANELS]):
        return None
    layers = [_layer(kinds_of(each)) for each in readings]

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(readings), 1, sharex=True, squeeze=False)[:, 0]
        for axes, reading, kinds in zip(panels, readings, layers, strict=True):
            rows, times = range(len(kinds)), [max(kind.us, 0) for kind in kinds]
            starts = [sum(times[:row]) for row in rows]
            bars = axes.barh(rows, times, 0.7, starts, color=SERVED, label="time added")
            floors = [kind.floor_us or 0 for kind in kinds]
            axes.barh(rows, floors, 0.25, starts, color="#c7ccd4", label="floor")
            axes.bar_label(bars, [f"{time:.1f}" for time in times], padding=3, color=GREY)
            axes.set_yticks(rows, [short(kind.name) for kind in kinds])
            axes.set(title=short(title_of(reading), 72), ylim=(len(kinds) - 0.5, -0.5))
            axes.margins(x=0.08)
        panels[-1].set_xlabel("µs")
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=2, frameon=False
        )

    caption = "The mean step of each name, of those that repeat if any do."
    height = 0.7 + sum(0.5 + 0.24 * len(kinds) for kinds in layers)
    return chart("Steps", caption, len(record.steps), (7, height), draw)


def _layer(kinds: list[Kind]) -> list[Kind]:
    most = max((kind.count for kind in kinds), default=0)
    return [kind for kind in kinds if most == 1 or kind.count > 1][:MOST_BARS]
