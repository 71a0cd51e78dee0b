"""The figures of docs/results/portable.md."""

from collections.abc import Iterator, Mapping

from mkbench.spec.sweep import shape_text
from tools.figures.markdown import micros, number, paragraph, table
from tools.figures.medians import Medians
from tools.figures.overview import NOT_MEASURED
from tools.figures.stored import Stored


def paths(records: Mapping[str, Stored]) -> Iterator[str]:
    own = [each for each in records.values() if each.recipe.arch and each.recipe.sweep in records]
    if not own:
        yield f"This was {NOT_MEASURED}."
        return
    rows = []
    for stored in own:
        sweep, native = stored.record.run.sweep, records[str(stored.recipe.sweep)].record
        regime, lane = sweep.regimes[0], sweep.variants[0].lane
        for shape in sweep.shapes:
            old, new = (Medians(each, regime).us(lane, shape) for each in (stored.record, native))
            times = micros(old), micros(new), number(old / new if old and new else None)
            rows.append([sweep.family, shape_text(shape), f"`{regime}`", *times])
    yield table(["family", "shape", "regime", "portable", "Hopper's path", "ratio"], rows, left=3)
    links = ", ".join(f"{each.link}{each.objection}" for each in own)
    yield paragraph(f"From an {own[0].record.run.model} ({links}).")
