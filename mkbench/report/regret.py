"""Each rule's picks beside the best cells, and the winners as a table."""

from typing import Any

from mkbench.judge.regret import Pick, Rule, Tuning, chosen_knobs, regret_text
from mkbench.judge.verdict import Verdict
from mkbench.record.types import Cell, Record, Run
from mkbench.record.writer import run_line
from mkbench.report.document import problem_document
from mkbench.report.medians import microseconds, shape_heading
from mkbench.report.page import Entry, Page, figure, styled
from mkbench.report.record import describe_run, show_rerun
from mkbench.report.verdict import largest_launch, units_and_waves
from mkbench.spec.outline import AUTO
from mkbench.spec.steps import Value
from mkbench.spec.sweep import shape_text, value_text
from mkbench.spec.table import Row, Table


def show_tuning(out: Page, record: Record, tuning: Tuning, verdict: Verdict) -> None:
    """Everything but the VERDICT line."""
    run = record.run
    out.line((f"tune {run.sweep.name}", "bold"), f" on {describe_run(run)}")
    rules = [rule for rule in tuning.rules if rule.picks]
    for rule in rules:
        _show_rule(out, record, tuning, rule)
    picked = (_knobs(run, tuning, p.cell) for rule in rules for p in rule.picks if p.ratio)
    if silent := dict.fromkeys(k for knobs in picked for k, v in knobs.items() if v == AUTO):
        advice = "give its step `knobs=`, or such a winner is left to the rule"
        out.note(f"The lane does not say which {', '.join(silent)} it picks; {advice}.")
    out.line()
    for problem in verdict.problems:
        out.line(styled(problem.word), f": {problem.in_full}")
        show_rerun(out, run, problem)


def _show_rule(out: Page, record: Record, tuning: Tuning, rule: Rule) -> None:
    run = record.run
    out.heading(f"{rule.variant} against the best cell, in {tuning.regime}")
    out.note(f"A pick is {' / '.join(tuning.ruled)}.")
    header = [shape_heading(record), "pick", "best", "us", "best us", "regret", "verdict"]
    rows = (_pick_row(run, tuning, pick) for pick in rule.picks)
    out.table([*header, "units", "slots", "waves"], rows, left=3, gap=1)
    if ratios := rule.ratios:
        out.note(f"regret: {regret_text(ratios)}")


def _pick_row(run: Run, tuning: Tuning, pick: Pick) -> list[Entry]:
    own, best = (_knobs(run, tuning, cell) for cell in (pick.cell, pick.best))
    others = [
        f"{k}={value_text(v)}" for k, v in best.items() if k not in tuning.ruled and v != own.get(k)
    ]
    units, waves = units_and_waves(pick.cell)
    return [
        shape_text(pick.cell.shape),
        _values(own, tuning) if pick.ratio else "-",
        " ".join([_values(best, tuning), *others]),
        *(microseconds(c.median_us) if c.median_us else "-" for c in (pick.cell, pick.best)),
        figure(pick.ratio and pick.ratio - 1, ".1%"),
        styled(pick.word or pick.cell.status),
        figure(units, "d"),
        figure(largest_launch(pick.cell).get("slots"), "d"),
        figure(waves),
    ]


def _values(knobs: dict[str, Value], tuning: Tuning) -> str:
    return "/".join(value_text(knobs[k]) if k in knobs else "-" for k in tuning.ruled)


def _knobs(run: Run, tuning: Tuning, cell: Cell) -> dict[str, Value]:
    chosen = chosen_knobs(run.sweep, cell)
    return {knob: chosen[knob] for knob in tuning.knobs if knob in chosen}


def winners_table(run: Run, tuning: Tuning) -> Table:
    """A knob that is still `auto` is left out, and so to the lane's rule."""
    rows = []
    for cell in tuning.winners:
        knobs = {k: v for k, v in _knobs(run, tuning, cell).items() if v != AUTO}
        rows.append(Row(run.model, run.gpu.get("sms"), cell.shape, knobs))
    return Table(run.sweep.family, run.sweep.served, tuple(rows))


def tuning_document(run: Run, tuning: Tuning, verdict: Verdict) -> dict[str, Any]:
    def cell_document(cell: Cell) -> dict[str, Any]:
        units, waves = units_and_waves(cell)
        return {
            "knobs": _knobs(run, tuning, cell),
            "status": cell.status,
            "median_us": cell.median_us,
            "units": units,
            "slots": largest_launch(cell).get("slots"),
            "waves": waves,
        }

    def rule_document(rule: Rule) -> dict[str, Any]:
        ratios = rule.ratios
        return {
            "lane": rule.variant.lane,
            "knobs": rule.variant.knobs,
            "geomean": ratios and ratios.geomean - 1,
            "worst": ratios and ratios.worst - 1,
            "worst_shape": ratios and ratios.worst_shape,
            "shapes": [
                {
                    "shape": pick.cell.shape,
                    "pick": cell_document(pick.cell),
                    "best": cell_document(pick.best),
                    "regret": pick.ratio and pick.ratio - 1,
                    "verdict": pick.word,
                }
                for pick in rule.picks
            ],
        }

    return {
        **verdict.to_json(),
        "problems": [problem_document(run, each) for each in verdict.problems],
        "regime": tuning.regime,
        "rules": [*map(rule_document, tuning.rules)],
        "winners": [{"shape": cell.shape, **cell_document(cell)} for cell in tuning.winners],
        "run": run_line(run),
    }
