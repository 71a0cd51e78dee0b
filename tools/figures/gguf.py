"""The figures of docs/results/gguf.md."""

from collections.abc import Iterator

from mkbench.judge.ranges import in_full, ranges_of
from mkbench.record.types import Record
from mkbench.spec.ladder import magnitude_text
from mkbench.spec.sweep import FLOOR
from tools.figures.markdown import ABSENT, micros, mnk, number, paragraph, table, times
from tools.figures.medians import Medians


def dense(record: Record) -> Iterator[str]:
    regimes = [Medians(record, regime) for regime in record.run.sweep.regimes]
    first = regimes[0]
    formats, rows = first.values("format"), []
    for m, n, k in dict.fromkeys((each["m"], each["n"], each["k"]) for each in first.shapes):
        layer = first.where(m=m, n=n, k=k)
        own = (micros(layer.where(format=each).mean_us("rowscale")) for each in formats)
        ceiling = micros(layer.mean_us("ceiling")), number(layer.geomean("rowscale", "ceiling"))
        rows.append([f"{m}:{n}:{k}", *own, *ceiling])
    yield table(["m:n:k", *map(str, formats), "`ceiling`", "over `ceiling`"], rows)
    ratios = (
        f"{times(each.geomean('rowscale', 'ceiling'))} in `{each.regime}`" for each in regimes
    )
    yield paragraph(f"Over all shapes, the geomean over `ceiling` is {', and '.join(ratios)}.")


def decode(record: Record) -> Iterator[str]:
    chain = Medians(record, "chain")
    rows = (
        [
            mnk(shape),
            shape["format"],
            *(micros(chain.us(lane, shape)) for lane in ("decode", "rowscale", FLOOR)),
            number(chain.over("decode", FLOOR, shape)),
        ]
        for m in chain.values("m")
        for shape in chain.where(m=m).shapes
    )
    header = ["m:n:k", "format", "`decode`", "`rowscale`", "floor", "`decode` / floor"]
    yield table(header, rows, left=2)


def formats(record: Record) -> Iterator[str]:
    chain = Medians(record, "chain")
    times = (micros(chain.us("rowscale", shape)) for shape in chain.shapes)
    yield table(["m:n:k", *map(str, chain.values("format"))], [[mnk(chain.shapes[0]), *times]])


def staging_costs(record: Record) -> Iterator[str]:
    warm = Medians(record, "warm")
    rowscale, prescale = (number(warm.geomean(s, "raw"), ".3f") for s in ("rowscale", "prescale"))
    yield paragraph(
        f"As geomeans in `warm`, `rowscale` takes {rowscale} x the time of `raw`, and `prescale` "
        f"{prescale} x."
    )


def ranges(record: Record) -> Iterator[str]:
    rows = []
    for cell in record.cells:
        lane = f"`{cell.lane}`"
        found = [
            [lane, *map(magnitude_text, (each.low, each.high))]
            + ["; ".join(outside) or "not tried" for outside in (each.below, each.above)]
            for each in ranges_of(cell.points)
        ]
        rows += found or [[lane, ABSENT, ABSENT, in_full(cell.points) or cell.status, ABSENT]]
    yield table(["lane", "right from", "to", "below that", "above that"], rows, left=5)


def routed(record: Record) -> Iterator[str]:
    chain = Medians(record, "chain")
    header = ["m:n:k", "format", "epilogue", "routing", "`rowscale`", "floor", "over the floor"]
    rows = (
        [
            mnk(shape),
            *(shape[field] for field in ("format", "epilogue", "routing")),
            *(micros(chain.us(lane, shape)) for lane in ("rowscale", FLOOR)),
            number(chain.over("rowscale", FLOOR, shape)),
            micros(chain.us("loop", shape)),
        ]
        for m in chain.values("m")
        for shape in chain.where(m=m).shapes
    )
    yield table([*header, "`loop`"], rows, left=4)
    yield paragraph(f"As geomeans, `rowscale` takes {over_floor_by_tokens(record)}.")


def over_floor_by_tokens(record: Record) -> str:
    chain = Medians(record, "chain")
    ratios = ((m, times(chain.where(m=m).geomean("rowscale", FLOOR))) for m in chain.values("m"))
    each = ", and ".join(f"{ratio} at {m} tokens" for m, ratio in ratios)
    return each.replace(" at ", " the floor's time at ", 1)
