"""The figures of docs/results/w4a8.md."""

from collections.abc import Iterator
from itertools import pairwise

from mkbench.judge.rivals import rivals_of
from mkbench.record.types import Record, StampReading
from mkbench.spec.sweep import FLOOR, shape_text
from tools.figures.markdown import ABSENT, micros, number, paragraph, table, times
from tools.figures.medians import Medians, with_shapes

CHART = "w4a8.svg"
PEERS = {
    "humming": "humming",
    "int4": "torch int4",
    "cublas_fp8": "cuBLAS fp8",
    "cublas": "cuBLAS bf16",
}
BEYOND_DECODE = ("8:28672:8192", "1:4096:4096")  # what sweeps/peers.yaml adds to sweeps/ksr.yaml
MARKS = ("released", "x_staged", "loop_done", "exit")  # the ends of the phases of a launch


def decode_step(record: Record) -> Record:
    shapes = record.run.sweep.shapes
    return with_shapes(record, [each for each in shapes if shape_text(each) not in BEYOND_DECODE])


def peers(record: Record) -> Iterator[str]:
    chain, single = Medians(record, "chain"), Medians(record, "single")
    header = ["m:n:k", "v2", "floor", "v2 / floor", *PEERS.values()]
    rows = (
        [
            shape_text(shape),
            *(micros(chain.us(lane, shape)) for lane in ("v2", FLOOR)),
            number(chain.over("v2", FLOOR, shape)),
            *(micros(chain.us(lane, shape)) for lane in PEERS),
            micros(single.us("v2", shape)),
            micros(min(filter(None, (single.us(lane, shape) for lane in PEERS)), default=None)),
        ]
        for shape in chain.shapes
    )
    yield table([*header, "v2, `single`", "best peer, `single`"], rows)
    yield f"![Each lane's time over the floor's, for each shape]({CHART})"


def speedups(record: Record) -> Iterator[str]:
    step = decode_step(record)
    rows = (
        [
            PEERS.get(rival.lane, rival.lane),
            f"`{rival.regime}`",
            *map(times, (rival.speedup.geomean, rival.speedup.best)),
            f"{rival.wins} of {rival.shapes}",
        ]
        for rival in rivals_of(step)
    )
    yield table(["peer", "regime", "speed-up", "least", "faster on"], rows, left=2)
    chain, single = (Medians(step, each).geomean("v2", FLOOR) for each in ("chain", "single"))
    yield paragraph(
        f"On those {len(step.run.sweep.shapes)} shapes v2 takes {times(chain)} the floor's time in "
        f"`chain`, and {times(single)} in `single`."
    )


def matrices(record: Record) -> Iterator[str]:
    chain = Medians(record, "chain")
    rows = (
        [
            shape_text(shape),
            *(micros(chain.us(lane, shape)) for lane in ("v2", FLOOR)),
            number(chain.over("v2", FLOOR, shape)),
        ]
        for shape in chain.shapes
    )
    yield table(["m:n:k", "v2", "floor", "v2 / floor"], rows)
    each = (f"{times(chain.where(m=m).geomean('v2', FLOOR))} at m = {m}" for m in chain.values("m"))
    overall = times(chain.geomean("v2", FLOOR))
    yield paragraph(f"v2 takes {overall} the floor's time: {', and '.join(each)}.")


def ksr(record: Record) -> Iterator[str]:
    chain = Medians(record, "chain")
    variants = [each for each in record.run.sweep.variants if each.lane == "v2"]
    rows = []
    for shape in chain.shapes:
        found = {cell.variant: cell.median_us for cell in chain.cells("v2", shape)}
        served = chain.cell("v2", shape)
        pick = served.resolved_knobs["ksr"] if served else ABSENT
        swept = (micros(found.get(variant)) for variant in variants)
        rows.append([shape_text(shape), pick, *swept, micros(chain.us("v1", shape))])
    yield table(["m:n:k", "pick", *(str(v.knobs["ksr"]) for v in variants), "v1"], rows)


def stamps(record: Record) -> Iterator[str]:
    rows = (
        [
            shape_text(reading.shape),
            *(number(_between(reading, *marks)) for marks in pairwise(MARKS)),
            *map(number, (reading.medians_us.get("handover"), reading.plain_us)),
        ]
        for reading in record.stamps
        if reading.lane == "v2"
    )
    yield table(["m:n:k", "first x", "main loop", "reduction", "handover", "launch"], rows)


def _between(reading: StampReading, start: str, end: str) -> float | None:
    at = reading.marks_us
    return at[end] - at[start] if start in at and end in at else None
