"""The blocks that draw on every record: the README's headline, and the index of records."""

from collections.abc import Callable, Iterator, Mapping

from mkbench.judge.calibration import calibration_of
from mkbench.judge.rivals import rivals_of
from mkbench.record.types import Record
from mkbench.spec.sweep import FLOOR
from tools.figures import decode, gguf, w4a8
from tools.figures.markdown import ABSENT, paragraph, short_commit, table, times
from tools.figures.medians import Medians
from tools.figures.stored import Stored
from tools.records.recipes import RECIPES

NOT_MEASURED = "not measured on this card"


def _w4a8(record: Record) -> str:
    step = w4a8.decode_step(record)
    text = f"{times(Medians(step, 'chain').geomean('v2', FLOOR))} the floor's time"
    if rivals := [rival for rival in rivals_of(step) if rival.regime == "chain"]:
        nearest = min(rivals, key=lambda rival: rival.speedup.geomean)
        name = w4a8.PEERS.get(nearest.lane, nearest.lane)
        text += f", and {times(nearest.speedup.geomean)} as fast as {name}, the fastest peer"
    return text


def _decode(record: Record) -> str:
    chain = Medians(record, "chain")
    rates = (
        f"{decode.tokens_a_second(chain, 'fused', shape)} at batch {shape['batch']}"
        for shape in chain.shapes
    )
    text = " and ".join(rates).replace(" at ", " tokens a second at ", 1)
    return f"{text}, which is {times(chain.geomean('bf16', 'fused'))} as fast as cuBLAS in bf16"


def _topk(record: Record) -> str:
    single = Medians(record, "single")
    floor, torch = single.geomean("sampled", FLOOR), single.geomean("torch", "sampled")
    return f"{times(floor)} the floor's time, and {times(torch)} as fast as `torch.topk`"


def _gemv(record: Record) -> str:
    return f"{times(Medians(record, 'chain').geomean('fast', FLOOR))} the floor's time"


def _gemm(record: Record) -> str:
    chain = Medians(record, "chain")
    peer = "humming" if chain.ratios("dispatch", "humming") else "cublas"
    return f"{times(chain.geomean('dispatch', peer))} the time of {w4a8.PEERS[peer]}"


def _prefill(record: Record) -> str:
    ratio = Medians(record, "warm").geomean("rowscale", "ceiling")
    return f"{times(ratio)} the time of cuBLAS f16 on weights dequantised beforehand"


def _qsa(record: Record) -> str:
    row = Medians(record, "chain").where(rows=1)
    gains = (
        f"{times(row.where(context=each).geomean('dense', 'chain'))} at {int(each) >> 10}K"
        for each in row.values("context")
    )
    return ", ".join(gains).replace(" at ", " as fast as dense attention at ", 1) + " tokens"


def _calibration(record: Record) -> str:
    if not (found := calibration_of(record)):
        return NOT_MEASURED
    return (
        f"{found.false_alarms} of {found.identical} identical pairs were called different, and "
        f"{found.detected} of {found.planted} planted slowdowns of {found.slowdown:.1%} were found"
    )


# Each line's record, its subject, its page in docs/results, and its figures.
_HEADLINES: tuple[tuple[str, str, str, Callable[[Record], str]], ...] = (
    ("peers", "W4A8 GEMM, chained as in a decode step", "w4a8", _w4a8),
    ("decode", "A whole decode step of an 8B model", "decode", _decode),
    ("topk", "Exact top-k, launched alone", "topk", _topk),
    ("nvfp4-gemv", "NVFP4 GEMV, chained", "nvfp4", _gemv),
    ("nvfp4-gemm", "NVFP4 GEMM, chained", "nvfp4", _gemm),
    ("prefill", "GGUF prefill", "gguf", _prefill),
    ("moe", "GGUF routed experts", "gguf", gguf.over_floor_by_tokens),
    ("qsa", "A step of sparse attention, for one row", "sparse-attention", _qsa),
    ("calibration", "Verdicts", "harness", _calibration),
)


def headline(records: Mapping[str, Stored]) -> Iterator[str]:
    yield paragraph(
        f"Measured on an {_models(records)}, as geomeans over each sweep's shapes. The floor is a "
        "kernel that only moves the same bytes."
    )
    lines = []
    for name, subject, page, figures in _HEADLINES:
        stored = records.get(name)
        text = f"{figures(stored.record)}.{stored.objection}" if stored else f"{NOT_MEASURED}."
        lines.append(paragraph(f"- [{subject}](docs/results/{page}.md): {text}", indent="  "))
    yield "\n".join(lines)
    if "peers" in records:
        yield f"![The W4A8 GEMM and its peers, over the floor](docs/results/{w4a8.CHART})"


def index(records: Mapping[str, Stored]) -> Iterator[str]:
    runs = [stored.record.run for stored in records.values()]
    versions = (
        f"{name} {' or '.join(sorted({str(run.versions.get(name)) for run in runs}))}"
        for name in ("driver", "nvrtc", "torch")
    )
    yield paragraph(f"The card is an {_models(records)}, with {', '.join(versions)}.")
    rows = []
    for name, recipe in RECIPES.items():
        command = f"`{recipe.as_typed}`"
        if stored := records.get(name):
            commit = short_commit(stored.record.run.git)
            rows.append([stored.link, command, commit, stored.verdict.word])
        else:
            rows.append([name, command, ABSENT, NOT_MEASURED])
    yield table(["record", "command", "commit", "verdict"], rows, left=4)


def _models(records: Mapping[str, Stored]) -> str:
    native = (stored for stored in records.values() if not stored.recipe.arch)
    return " and an ".join(sorted({stored.record.run.model for stored in native}))
