from dataclasses import replace

import pytest

from mkbench.judge.regret import Limits, judge_tuning, tune
from mkbench.record.types import Cell, Record, Run
from mkbench.report.page import Page
from mkbench.report.regret import show_tuning, winners_table
from mkbench.spec.sweep import Sweep, Variant


def cell(n, us, picked=None, lane="a", **knobs):
    """`us` is a time or a status."""
    timed = not isinstance(us, str)
    return Cell(
        family="f",
        shape=dict(n=n),
        lane=lane,
        knobs=knobs,
        regime="chain",
        status="ok" if timed else us,
        launches=[dict(knobs=dict(ksr=picked) if picked else {})],
        samples_us=[us] * 20 * timed,
    )


def race(n, auto, one, two):
    return [cell(n, auto, picked=1), cell(n, one, ksr=1), cell(n, two, ksr=2)]


def tuned_on(*cells, baseline=None, **limits):
    sweep = Sweep(
        name="s",
        family="f",
        shapes=tuple(dict(n=n) for n in dict.fromkeys(each.shape["n"] for each in cells)),
        variants=tuple(dict.fromkeys(each.variant for each in cells)),
        served="a",
        defaults=dict(ksr="auto", rule="new"),
        baseline=baseline,
        regimes=("chain",),
    )
    record = Record(Run(sweep=sweep), cells)
    tuning = tune(record, "chain")
    return record, tuning, judge_tuning(record, tuning, Limits(**limits))


def test_a_rule_that_picks_the_best_plan_has_no_regret_whatever_the_noise():
    _, tuning, verdict = tuned_on(*race(1, 10.2, 10, 12), *race(2, 12.1, 12, 10))
    assert [pick.ratio for pick in tuning.rules[0].picks] == [1.0, 1.21]
    assert verdict.reason.endswith("on 2 shapes is 10.0% (geomean), and 21.0% at worst, at 2")


@pytest.mark.parametrize(
    ("limits", "code"),
    [({}, 0), (dict(geomean=0.11, worst=0.22), 0), (dict(geomean=0.09), 1), (dict(worst=0.2), 1)],
)
def test_the_limits_gate(limits, code):
    cells = *race(1, 10, 10, 12), *race(2, 12.1, 12, 10)
    assert tuned_on(*cells, **limits)[2].exit_code == code


def test_each_rule_has_its_own_regret_and_only_the_served_one_is_gated():
    _, tuning, verdict = tuned_on(cell(1, 15, 2, rule="old"), *race(1, 10, 10, 15), worst=0.01)
    regrets = {str(rule.variant): rule.ratios.worst for rule in tuning.rules}
    assert (list(regrets.items()), verdict.exit_code) == ([("a", 1.0), ("a rule=old", 1.5)], 0)


@pytest.mark.parametrize(("us", "ratio"), [(9.9, 1), (8, 1.25)])
def test_two_rules_that_pick_alike_differ_only_if_the_times_say_so(us, ratio):
    _, tuning, _ = tuned_on(*race(1, 10, 10, 15), cell(1, us, 1, rule="old"))
    assert [rule.ratios.worst for rule in tuning.rules] == [ratio, 1]


def test_another_lane_is_neither_the_best_nor_a_gate():
    _, tuning, verdict = tuned_on(*race(1, 10, 10, 12), cell(1, 1, lane="b"), baseline=Variant("b"))
    assert (tuning.winners[0].lane, verdict.exit_code) == ("a", 0)


@pytest.mark.parametrize(
    ("second", "code", "cause", "winners"),
    [
        (race(2, 10, 10, "wrong"), 1, "ksr=2 at 2: wrong", 2),
        (race(2, 10, 10, "unsupported"), 0, "0.0% at worst", 2),
        (race(2, "unsupported", 10, 12), 3, "a at 2 has no result", 2),
        (race(2, 10, "unsupported", "unsupported"), 3, "fewer than two", 1),
        (race(2, 10, 10, 12)[:2], 3, "missing", 1),
        ([replace(each, disturbed="too hot") for each in race(2, 10, 10, 12)], 3, "too hot", 1),
    ],
)
def test_a_shape_with_no_fair_race_is_no_pass(second, code, cause, winners):
    _, tuning, verdict = tuned_on(*race(1, 10, 10, 12), *second)
    assert (verdict.exit_code, len(tuning.winners)) == (code, winners)
    assert cause in verdict.reason


def test_a_record_with_no_rule_in_it_still_has_winners():
    record, tuning, verdict = tuned_on(*race(1, 10, 12, 10)[1:])
    assert verdict.exit_code == 3
    assert [row.knobs for row in winners_table(record.run, tuning).rows] == [dict(ksr=2)]


def test_a_lane_that_does_not_say_what_it_picks_is_told_so():
    record, tuning, verdict = tuned_on(cell(1, 9), cell(1, 10, ksr=1))
    page = Page()
    show_tuning(page, record, tuning, verdict)
    assert "does not say which ksr it picks" in str(page.blocks)
    assert [row.knobs for row in winners_table(record.run, tuning).rows] == [{}]
