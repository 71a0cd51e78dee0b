from dataclasses import replace

import pytest

from mkbench.judge.rivals import rivals_of
from mkbench.judge.served import rank
from mkbench.judge.verdict import judge
from mkbench.record.types import Cell, Record, Run
from mkbench.spec.sweep import KnownSlower, Sweep, Variant

SHAPE = dict(m=32, n=64)


def cell(lane, us, ksr=None, picked=None):
    """`us` is a time, a list of samples or a status."""
    status = us if isinstance(us, str) else "ok"
    return Cell(
        family="f",
        shape=SHAPE,
        lane=lane,
        knobs={} if ksr is None else dict(ksr=ksr),
        regime="chain",
        status=status,
        launches=[dict(knobs=dict(ksr=picked or ksr))] if ksr else [],
        samples_us=[] if status != "ok" else us if isinstance(us, list) else [us] * 20,
    )


def record(*cells, **changes):
    variants = tuple(each.variant for each in cells if each.lane != "floor")
    sweep = Sweep(name="s", family="f", shapes=(SHAPE,), variants=variants, served="v2")
    sweep = replace(sweep, **{"baseline": Variant("v1"), "regimes": ("chain",), **changes})
    return Record(Run(sweep=sweep), cells)


@pytest.mark.parametrize(
    ("served", "baseline", "other", "code"),
    [
        (9, 10, 10, 0),
        (10.2, 10, 10, 0),
        (11, 10, 10, 1),
        (9, 10, 50, 0),
        (9, 10, "unsupported", 0),
        *((9, 10, status, 1) for status in ("wrong", "error", "fault", "timeout")),
        ("unsupported", 10, 10, 3),
        (9, "unsupported", 10, 3),
        ("unsupported", 10, "wrong", 1),
        ([9, 12] * 10, 10, 10, 3),
        ([8, 10.1] * 10, 10, 10, 0),
        ([], 10, 10, 3),
    ],
)
def test_exit_codes(served, baseline, other, code):
    cells = cell("v2", served, "auto"), cell("v1", baseline), cell("v2", other, 8)
    assert judge(record(*cells)).exit_code == code


@pytest.mark.parametrize(
    ("m", "us", "code"),
    [
        (32, 11, 0),
        (32, 12.5, 1),
        (8, 11, 1),
        (32, [11] * 15 + [20] * 5, 3),
        (32, [11] * 12 + [20] * 8, 1),
    ],
)
def test_a_known_loss_covers_its_own_shapes_up_to_its_bound(m, us, code):
    known = (KnownSlower(dict(m=m), 1.2, "understood"),)
    assert judge(record(cell("v2", us), cell("v1", 10), known_slower=known)).exit_code == code


def test_a_knob_at_its_default_is_served():
    cells = cell("v2", 20, 4), cell("v1", 10)
    assert judge(record(*cells, defaults=dict(ksr=4))).word == "FAIL"
    assert "no cell runs v2 as it is served" in judge(record(*cells)).reason


def test_without_a_baseline_exactness_decides():
    assert judge(record(cell("v2", 99), cell("v1", 1), baseline=None)).word == "PASS"


def test_missing_cells_and_a_missing_end_are_never_a_pass():
    whole = record(cell("v2", 9), cell("v1", 10), cell("v2", 9, 8))
    assert judge(replace(whole, cells=whole.cells[:2])).exit_code == 3
    assert judge(replace(whole, complete=False)).exit_code == 3
    failed = record(cell("v2", "wrong"), cell("v1", 10))
    assert judge(replace(failed, complete=False)).exit_code == 1


def test_a_served_lane_that_never_ran_is_no_pass():
    verdict = judge(record(cell("v2", "unsupported", 16), cell("v1", 1), baseline=None))
    assert (verdict.exit_code, verdict.reason[:17]) == (3, "no cell of v2 ran")


def test_a_floor_alone_is_nothing_measured():
    only_floor = record(cell("v2", "unsupported", 8), cell("floor", 1), baseline=None)
    assert judge(only_floor).reason.startswith("nothing was measured")


def test_the_summaries():
    verdict = judge(record(cell("v2", 6), cell("v1", 12), cell("floor", 4)))
    assert verdict.over_baseline.geomean == pytest.approx(0.5)
    assert verdict.over_floor.geomean == pytest.approx(1.5)


def test_winner_ties_and_the_rules_pick():
    times = {1: 9, 2: 5.0, 3: 5.1, 4: 6, 8: "unsupported"}
    cells = [cell("v1", 1), cell("v2", 4.9, "auto", picked=4)]
    cells += [cell("v2", us, ksr) for ksr, us in times.items()]
    ranking = rank(record(*cells).run.sweep, cells)
    assert ranking.winner.knobs == dict(ksr=2)
    assert [each.knobs for each in ranking.ties] == [dict(ksr=3)]
    assert [each.knobs for each in ranking.picks] == [dict(ksr=4)]


def test_each_rival_counts_at_its_best_and_a_tie_is_no_win():
    cells = cell("v2", 10, "auto"), cell("v2", 5, 8), cell("v1", 10.1), cell("floor", 1)
    peers = cell("peer", 30, 1), cell("peer", 20, 2), cell("absent", "unsupported")
    found = [
        (r.lane, r.speedup.geomean, r.wins, r.shapes) for r in rivals_of(record(*cells, *peers))
    ]
    assert found == [("v1", pytest.approx(1.01), 0, 1), ("peer", pytest.approx(2), 1, 1)]
