"""The figures of docs/results/nvfp4.md."""

from collections.abc import Iterator

from mkbench.record.types import Record
from mkbench.spec.steps import Value
from mkbench.spec.sweep import FLOOR, Shape, shape_text
from tools.figures.markdown import micros, mnk, number, paragraph, table, times
from tools.figures.medians import Medians

SETTINGS: dict[str, dict[str, Value]] = {
    "swapped": {"swap_ab": True},
    "not swapped": {"swap_ab": False},
    "`tile_k` 256": {"tile_k": 256},
    "`tile_k` 128": {"tile_k": 128},
}


def gemv(record: Record) -> Iterator[str]:
    chain, single = Medians(record, "chain"), Medians(record, "single")
    header = ["m:k:l", "`fast`", "floor", "`fast` / floor", "`lut`"]
    rows = (
        [
            shape_text(shape),
            *(micros(chain.us(lane, shape)) for lane in ("fast", FLOOR)),
            number(chain.over("fast", FLOOR, shape)),
            micros(chain.us("lut", shape)),
            *(micros(single.us(lane, shape)) for lane in ("fast", FLOOR)),
        ]
        for shape in chain.shapes
    )
    yield table([*header, "`fast`, `single`", "floor, `single`"], rows)
    yield f"As a geomean, `fast` takes {times(chain.geomean('fast', FLOOR))} the floor's time."


def gemm(record: Record) -> Iterator[str]:
    chain, peers = Medians(record, "chain"), ("humming", "cublas")
    header = ["m:n:k", "`dispatch`", "floor", "humming", "cuBLAS bf16"]
    rows = (
        [
            mnk(shape),
            *(micros(chain.us(lane, shape)) for lane in ("dispatch", FLOOR, *peers)),
            *(number(chain.over("dispatch", lane, shape)) for lane in peers),
        ]
        for shape in chain.shapes
    )
    yield table([*header, "over humming", "over cuBLAS"], rows)
    humming, cublas = (times(chain.geomean("dispatch", lane)) for lane in peers)
    yield paragraph(
        f"As geomeans, `dispatch` takes {humming} humming's time and {cublas} cuBLAS's."
    )


def dispatch(record: Record) -> Iterator[str]:
    chain = Medians(record, "chain")

    def by_rule(rule: str, shape: Shape) -> float | None:
        cells = chain.cells("dispatch", shape)
        return next((cell.median_us for cell in cells if cell.knobs == {"rule": rule}), None)

    rows = (
        [
            mnk(shape),
            *(micros(by_rule(rule, shape)) for rule in ("model", "published")),
            *(micros(chain.us("dispatch", shape, **knobs)) for knobs in SETTINGS.values()),
        ]
        for shape in chain.shapes
    )
    yield table(["m:n:k", "`model`", "`published`", *SETTINGS], rows)
