"""The figures of docs/results/sparse-attention.md."""

from collections.abc import Iterator, Sequence

from mkbench.record.types import Record
from mkbench.spec.sweep import FLOOR
from tools.figures.markdown import micros, paragraph, table, times
from tools.figures.medians import Medians


def _times(chain: Medians, fields: Sequence[str], lanes: Sequence[str]) -> str:
    rows = (
        [
            *(f"{value:,}" if isinstance(value := shape[name], int) else value for name in fields),
            *(micros(chain.us(lane, shape)) for lane in lanes),
        ]
        for shape in chain.shapes
    )
    return table([*fields, *(f"`{lane}`" for lane in lanes)], rows, left=0)


def _against_floors(record: Record, fields: Sequence[str], *lanes: str) -> Iterator[str]:
    chain, served = Medians(record, "chain"), lanes[0]
    yield _times(chain, fields, (FLOOR, "gather", *lanes))
    yield paragraph(
        f"In geomean `{served}` takes {micros(chain.mean_us(served))} µs, which is "
        f"{times(chain.geomean(served, 'gather'))} the time of `gather` and "
        f"{times(chain.geomean(served, FLOOR))} that of the floor."
    )


def attention(record: Record) -> Iterator[str]:
    return _against_floors(record, ("rows",), "split", "flashinfer", "torch")


def scoring(record: Record) -> Iterator[str]:
    return _against_floors(record, ("rows", "blocks"), "stream", "torch")


def whole_path(record: Record) -> Iterator[str]:
    yield _times(Medians(record, "chain"), ("rows", "context"), (FLOOR, "chain", "dense"))


def pooling(record: Record) -> Iterator[str]:
    yield _times(Medians(record, "chain"), ("rows",), (FLOOR, "warp"))


def masks(record: Record) -> Iterator[str]:
    fields = ("rows", "width", "dtype", "cast")
    yield _times(Medians(record, "chain"), fields, (FLOOR, "bitmap", "torch"))
