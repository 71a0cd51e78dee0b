"""The figures of docs/results/decode.md."""

from collections.abc import Iterator
from operator import itemgetter

from mkbench.judge.steps import kinds_of
from mkbench.record.types import Record
from mkbench.spec.sweep import FLOOR, Shape
from tools.figures.markdown import micros, number, table
from tools.figures.medians import Medians

CHART = "decode.svg"


def tokens_a_second(chain: Medians, lane: str, shape: Shape) -> str:
    step_us = chain.us(lane, shape)
    return number(step_us and 1e6 * int(shape["batch"]) / step_us, ",.0f")


def lanes(record: Record) -> Iterator[str]:
    chain, names = Medians(record, "chain"), ("fused", FLOOR, "unfused", "bf16")
    rows = (
        [
            shape["batch"],
            *(micros(chain.us(lane, shape)) for lane in names),
            number(chain.over("fused", FLOOR, shape)),
        ]
        for shape in chain.shapes
    )
    yield table(["batch", *(f"`{lane}`" for lane in names), "`fused` / floor"], rows, left=0)
    yield "In tokens a second, that is:"
    yield from sizes(record)


def sizes(record: Record) -> Iterator[str]:
    chain, names = Medians(record, "chain"), ("fused", FLOOR, "bf16")
    rows = (
        [
            shape["batch"],
            f"{shape['context']:,}",
            *(tokens_a_second(chain, lane, shape) for lane in names),
        ]
        for shape in sorted(chain.shapes, key=itemgetter("context", "batch"))
    )
    yield table(["batch", "context", *(f"`{lane}`" for lane in names)], rows, left=0)


def steps(record: Record) -> Iterator[str]:
    rows = (
        [
            reading.shape["batch"],
            f"`{kind.name}`",
            kind.count,
            *map(micros, (kind.us, kind.floor_us)),
        ]
        for reading in record.steps
        for kind in kinds_of(reading)
    )
    yield f"![The time that each launch of a layer adds, beside its floor]({CHART})"
    yield table(["batch", "launch", "count", "each", "floor"], rows, left=2)
