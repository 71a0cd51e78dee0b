"""The figures of docs/results/operators.md."""

import json
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from mkbench.spec.sweep import shape_text
from tools.figures.markdown import micros, number, paragraph, table
from tools.figures.medians import Medians
from tools.figures.overview import NOT_MEASURED
from tools.figures.stored import Stored
from tools.records.recipes import OPERATORS


def lanes(records: Mapping[str, Stored]) -> Iterator[str]:
    own = [records[name] for each in OPERATORS if (name := f"op-{each}") in records]
    rows = []
    for stored in own:
        sweep = stored.record.run.sweep
        assert sweep.baseline
        chain, single = (Medians(stored.record, each) for each in ("chain", "single"))
        for shape in sweep.shapes:
            times = (micros(chain.us(lane, shape)) for lane in ("op", sweep.baseline.lane))
            ratios = (
                number(at.over("op", sweep.baseline.lane, shape), ".3f") for at in (chain, single)
            )
            rows.append([sweep.family, shape_text(shape), *times, *ratios])
    header = ["family", "shape", "`op`", "served lane", "ratio", "ratio, `single`"]
    yield table(header, rows, left=2) if rows else f"This was {NOT_MEASURED}."
    if own:
        links = ", ".join(f"{each.link}{each.objection}" for each in own)
        yield paragraph(f"From `mkbench sweep op-NAME` on an {own[0].record.run.model} ({links}).")


def costs(records: Mapping[str, Stored]) -> Iterator[str]:
    if not (found := _read(records, "costs")):
        yield f"This was {NOT_MEASURED}."
        return
    rows = (
        [name, f"{each['host_us']:.1f}", f"{statistics.median(each['first_ms']):.0f}"]
        for name, each in found["calls"].items()
    )
    yield table(["call", "host µs a call", "first call, ms"], rows)
    yield paragraph(
        f"Torch's own bf16 `linear` takes {found['torch_linear_host_us']:.1f} µs of that host. "
        f"{_origin(found)}"
    )


def model(records: Mapping[str, Stored]) -> Iterator[str]:
    if not (found := _read(records, "model", "cpu")):
        yield "This was not measured."
        return
    rows = [["bf16", f"{found['bf16']:.2f}"], ["after `quantize_`", f"{found['quantised']:.2f}"]]
    yield table([found["model"], "perplexity"], rows)
    left = "; ".join(f"`{name}`, since {why}" for name, why in found["left"].items())
    yield paragraph(
        f"That is on {found['tokens']:,} tokens, in windows of {found['window']:,}. It swapped "
        f'{found["swapped"]} layers, and left {left or "none"}. Asked "{found["prompt"]}", the '
        f'quantised model begins "{found["answer"].partition(". ")[0]}." {_origin(found)}'
    )


def layers(records: Mapping[str, Stored]) -> Iterator[str]:
    if not (found := _read(records, "layers")):
        yield f"This was {NOT_MEASURED}."
        return
    rows = (
        [
            m,
            f"{each['same_bits'] / each['elements']:.3%}",
            f"{each['layers_within_bound']} of {len(found['layers'])}",
        ]
        for m, each in found["rows"].items()
    )
    yield table(
        ["rows in a call", "outputs equal to the CPU's", "layers within the bound"], rows, left=0
    )
    yield paragraph(_origin(found))


def _read(records: Mapping[str, Stored], kind: str, card: str | None = None) -> Any:
    beside = next(iter(records.values()))
    path = beside.path.with_name(f"operators-{kind}-{card or beside.card}.json")
    return path.exists() and json.loads(path.read_text()) | dict(kind=kind, path=path)


def _origin(found: Any) -> str:
    place = f"an {found['gpu']}" if "gpu" in found else "the CPU"
    link = f"[{found['path'].stem}](../../results/{found['path'].name})"
    command = f"`python -m tools.operators {found['kind']}`"
    return f"From {command} on {place}, at commit {found['commit']} ({link})."
