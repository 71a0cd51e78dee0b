"""Each variant alone, and beside the background in both orders."""

from mkbench.judge.overlap import Together, exposure_of
from mkbench.record.types import Overlap, Record
from mkbench.report.medians import microseconds
from mkbench.report.page import Page
from mkbench.spec.sweep import shape_text


def show_overlaps(out: Page, record: Record) -> None:
    if not record.overlaps:
        return
    sequence = " then ".join(map(shape_text, record.run.sweep.shapes))
    clock = " by the wall clock" if record.run.device == "cpu" else ""
    out.heading(f"{sequence}: median us{clock}")
    out.note(f"The background is {record.overlaps[0].background}.")
    header = ["lane", "alone", "background", "background first", "exposed", "lane first", "exposed"]
    out.table(header, map(_row, record.overlaps))
    out.note("exposed: both together, issued in that order, less the background alone")
    for overlap in (each for each in record.overlaps if each.disturbed):
        out.note(f"disturbed: {overlap.variant}: {overlap.disturbed}")


def _row(overlap: Overlap) -> list[str]:
    found = exposure_of(overlap)
    alone = map(microseconds, (found.lane_alone_us, found.background_alone_us))
    return [
        str(overlap.variant),
        *alone,
        *_order(found.background_first),
        *_order(found.lane_first),
    ]


def _order(together: Together) -> tuple[str, str]:
    margin = "" if together.margin_us is None else f" +-{microseconds(together.margin_us)}"
    return microseconds(together.median_us), microseconds(together.exposed_us) + margin
