"""Shows each variant's time alone, and beside the background in both orders."""

from mkbench.judge.overlap import exposure_of
from mkbench.record.types import Overlap, Record
from mkbench.report.medians import median_unit
from mkbench.report.page import Page, microseconds
from mkbench.spec.sweep import shape_text

_CAPTION = (
    "alone, background: each by itself. background first, lane first: both together on two "
    "streams, issued in that order. exposed: that time less the background alone."
)


def show_overlaps(out: Page, record: Record) -> None:
    if not record.overlaps:
        return
    sequence = " then ".join(map(shape_text, record.run.sweep.shapes))
    out.heading(f"{sequence}: {median_unit(record)}")
    out.note(f"The background is {record.overlaps[0].background}.")
    header = ["lane", "alone", "background", "background first", "exposed", "lane first", "exposed"]
    out.table(header, map(_row, record.overlaps))
    out.note(_CAPTION)
    for overlap in (each for each in record.overlaps if each.disturbed):
        out.note(f"disturbed: {overlap.variant}: {overlap.disturbed}")


def _row(overlap: Overlap) -> list[str]:
    found = exposure_of(overlap)
    alone = map(microseconds, (found.lane_alone_us, found.background_alone_us))
    row = [str(overlap.variant), *alone]
    for both in (found.background_first, found.lane_first):
        margin = "" if both.margin_us is None else f" +-{microseconds(both.margin_us)}"
        row += [microseconds(both.median_us), microseconds(both.exposed_us) + margin]
    return row
