"""Writes a nightly run as JUnit XML. What could not be judged is an error, and never a pass."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mkbench.judge.night import Night, SweepOutcome
from mkbench.judge.served import grouped
from mkbench.judge.verdict import FAIL, IDLE, PASS, Problem, label, worst_of
from mkbench.record.types import Cell
from mkbench.report.page import plain
from mkbench.spec.sweep import FLOOR, shape_key

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(night: Night) -> bytes:
    root, verdict = Element("testsuites", name="mkbench nightly"), night.verdict
    suite = SubElement(root, "testsuite", name="nightly", timestamp=night.started.removesuffix("Z"))
    SubElement(SubElement(suite, "properties"), "property", name="commit", value=night.commit)
    overall = [] if verdict.word == PASS else [Problem(verdict.word, verdict.reason)]
    _add_case(suite, "nightly", "verdict", overall + night.problems)
    for sweep in night.sweeps:
        _add_sweep(SubElement(root, "testsuite", name=plain(sweep.name)), sweep)
    for element in (root, *root):
        for name, tag in _COUNTS.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _add_sweep(suite: Element, sweep: SweepOutcome) -> None:
    """Add a test case for each lane and its knobs on each shape, covering all its regimes."""

    def case_of(cell: Cell) -> tuple[object, ...]:
        return "sweep" if cell.regime else "exact", shape_key(cell.shape), cell.variant

    problems = grouped(sweep.problems, lambda each: each.cell and case_of(each.cell))
    cells = [cell for record in sweep.records for cell in record.cells if cell.lane != FLOOR]
    cells += [each.cell for each in sweep.problems if each.cell]
    _add_case(suite, sweep.name, "the run as a whole", problems.get(None, []))
    for key, (cell, *_) in grouped(cells, case_of).items():
        case = _add_case(suite, f"{sweep.name}.{key[0]}", label(cell), problems.get(key, []))
        if cell.status in IDLE and key not in problems:
            SubElement(case, "skipped", message=plain(cell.detail or cell.status))
        elif cell.median_us:
            SubElement(case, "system-out").text = plain(f"{cell.median_us:g} us in {cell.regime}")


def _add_case(suite: Element, group: str, name: str, problems: Sequence[Problem]) -> Element:
    case = SubElement(suite, "testcase", classname=plain(group), name=plain(name))
    if problems:
        word, reason = worst_of(problems)
        found = SubElement(case, "failure" if word == FAIL else "error", message=plain(reason))
        lines = (text for each in problems for text in (each.text, each.cell and each.cell.detail))
        found.text = "\n".join(plain(line) for line in lines if isinstance(line, str))
    return case
