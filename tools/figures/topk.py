"""The figures of docs/results/topk.md."""

from collections.abc import Iterator

from mkbench.record.types import Record
from mkbench.spec.sweep import FLOOR
from tools.figures.markdown import micros, paragraph, table, times
from tools.figures.medians import Medians

LANES = ("sampled", "gvr", "torch")


def grid(record: Record) -> Iterator[str]:
    single = Medians(record, "single")

    def entry(one: Medians) -> str:
        floor, sampled, gvr = (micros(one.mean_us(lane)) for lane in (FLOOR, "sampled", "gvr"))
        return f"{floor} / **{sampled}** / {gvr}"

    heights = single.values("rows")
    rows = (
        [f"{n:,}", *(entry(single.where(n=n, rows=height)) for height in heights)]
        for n in single.values("n")
    )
    yield table(["n \\ rows", *map(str, heights)], rows)


def geomeans(record: Record) -> Iterator[str]:
    regimes = [Medians(record, regime) for regime in record.run.sweep.regimes]
    rows = (
        [
            f"`{lane}`",
            f"`{medians.regime}`",
            *map(times, (medians.geomean(lane, FLOOR), medians.geomean("torch", lane))),
        ]
        for medians in regimes
        for lane in LANES
    )
    yield table(["lane", "regime", "over the floor", "speed-up over `torch`"], rows, left=2)
    if found := Medians(record, "single").ratios("sampled", FLOOR):
        yield paragraph(
            f"In `single`, `sampled` takes from {times(found.best)} the floor's time, at rows:n:k "
            f"= {found.best_shape}, to {times(found.worst)}, at {found.worst_shape}."
        )


def hard(record: Record) -> Iterator[str]:
    single = Medians(record, "single")
    rows = (
        [
            f"`{shape['scores']}`",
            shape["rows"],
            f"{shape['n']:,}",
            *(micros(single.us(lane, shape)) for lane in LANES),
        ]
        for scores in single.values("scores")
        for shape in single.where(scores=scores).shapes
    )
    yield table(["scores", "rows", "n", *(f"`{lane}`" for lane in LANES)], rows)
