"""The figures of docs/results/harness.md."""

from collections.abc import Iterator

from mkbench.judge.calibration import LEAST_DETECTED, LEAST_SAME, MOST_FALSE_ALARMS, calibration_of
from mkbench.judge.overlap import exposure_of
from mkbench.record.types import Record
from mkbench.spec.sweep import shape_text
from tools.figures.markdown import micros, number, paragraph, table

MAIN_STALLS = 3


def calibration(record: Record) -> Iterator[str]:
    if not (found := calibration_of(record)):
        return
    yield paragraph(
        f"The kernel takes {found.kernel_us:.2f} µs, and the threshold is {found.threshold:.0%}. "
        f"The planted slowdown came out at {found.slowdown:.2%}."
    )
    false_alarms, same = (f"{n} of {found.identical}" for n in (found.false_alarms, found.same))
    detected = f"{found.detected} of {found.planted}"
    rows = [
        ["identical pairs called `FASTER` or `SLOWER`", false_alarms, f"≤ {MOST_FALSE_ALARMS:.0%}"],
        ["identical pairs called `SAME`", same, f"≥ {LEAST_SAME:.0%}"],
        ["planted pairs called `SLOWER`", detected, f"≥ {LEAST_DETECTED:.0%}"],
        ["smallest difference resolved", number(found.resolution, ".2%"), ""],
        ["mean time for a cell, with set-up and checks", f"{found.seconds_per_cell:.2f} s", ""],
    ]
    yield table(["", "measured", "to pass"], rows)
    if not found.false_alarms:
        yield paragraph(
            f"No false alarm in {found.identical} pairs puts their true rate below "
            f"{rate_bound(found.identical):.1%}, with 95% confidence."
        )


def rate_bound(trials: int) -> float:
    """Find the rate at which so many trials would show no event only one time in twenty."""
    return 1 - float(0.05 ** (1 / trials))


def overlap(record: Record) -> Iterator[str]:
    rows = []
    for reading in record.overlaps:
        found = exposure_of(reading)
        alone = map(micros, (found.lane_alone_us, found.background_alone_us))
        orders = (found.background_first, found.lane_first)
        exposed = (f"{each.exposed_us:.2f} ± {number(each.margin_us)}" for each in orders)
        rows.append([reading.lane, *alone, *exposed])
    header = ["lane", "alone", "background", "exposed, background first", "exposed, lane first"]
    yield table(header, rows)


def profile(record: Record) -> Iterator[str]:
    rows = []
    for each in record.profiles:
        stalls = sorted(each.stalls, key=each.stalls.__getitem__, reverse=True)[:MAIN_STALLS]
        total = sum(each.stalls.values()) or 1
        achieved, possible = each.occupancy_percent, each.possible_occupancy_percent
        rows.append(
            [
                f"{each.lane} at {shape_text(each.shape)}",
                ", ".join(f"`{name}` {each.stalls[name] / total:.0%}" for name in stalls),
                micros(each.duration_us),
                number(each.dram_percent, ".0f"),
                f"{number(achieved, '.0f')} of {number(possible, '.0f')}",
            ]
        )
    yield table(["cell", "main stalls", "µs", "DRAM, %", "occupancy, %"], rows, left=2)
