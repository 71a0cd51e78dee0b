"""Shows what `mkbench doctor --calibrate` found."""

from mkbench.judge.calibration import LEAST_DETECTED, LEAST_SAME, MOST_FALSE_ALARMS, Calibration
from mkbench.report.page import Page


def show_calibration(out: Page, found: Calibration) -> None:
    def row(what: str, times: int, of: int, wanted: str) -> list[str]:
        return [what, f"{times} of {of}", f"{times / of:.1%}", wanted]

    out.heading(f"A kernel of {found.kernel_us:.2f} us in chain, threshold {found.threshold:.1%}")
    false_alarms = "false alarms: identical pairs called faster or slower"
    same = "identical pairs called SAME"
    detection = f"detection: a planted {found.slowdown:.2%} called slower"
    rows = [
        row(false_alarms, found.false_alarms, found.identical, f"at most {MOST_FALSE_ALARMS:.0%}"),
        row(same, found.same, found.identical, f"{LEAST_SAME:.0%} or more"),
        row(detection, found.detected, found.planted, f"{LEAST_DETECTED:.0%} or more"),
    ]
    out.table(("", "pairs", "rate", "wanted"), rows)
    least = "unknown" if found.resolution is None else f"{found.resolution:.2%}"
    out.note(f"The smallest difference that this machine resolves is {least}.")
    mean = f"{found.seconds_per_cell:.3f} s and {found.rounds:.0f} rounds on average"
    out.note(f"A cell took {mean}, and {found.most_seconds:.3f} s at most.")
