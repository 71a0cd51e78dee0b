"""The grid over two shape fields, from made-up records through the real `show` and `report`."""

import itertools
import statistics
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mkbench.judge.grid import grids_of
from mkbench.judge.verdict import judge
from mkbench.record.reader import read_record
from mkbench.record.types import Cell, Record, Run
from mkbench.record.writer import record_text
from mkbench.spec.sweep import Sweep, Variant
from tests.report.rendered import NAME, PARSER, opened, texts_in
from tests.support import KSR_RECORD


def record(shapes, baseline="old", **times):
    """For each lane, a time, a list of samples or a status on each shape."""
    cells = [
        Cell(
            family="f",
            shape=shape,
            lane=lane,
            regime="chain",
            status=us if isinstance(us, str) else "ok",
            samples_us=[] if isinstance(us, str) else us if isinstance(us, list) else [us] * 20,
        )
        for lane, row in times.items()
        for shape, us in zip(shapes, row, strict=False)
    ]
    sweep = Sweep(
        name="ab",
        family="f",
        shapes=tuple(shapes),
        variants=tuple(Variant(lane) for lane in times if lane != "floor"),
        served="new",
        baseline=baseline and Variant(baseline),
        regimes=("chain",),
    )
    return Record(Run(sweep=sweep), tuple(cells))


def product(**fields):
    return [dict(zip(fields, each, strict=True)) for each in itertools.product(*fields.values())]


def grids(made):
    return grids_of(made, judge(made).rows)


def even(shapes):
    return record(shapes, new=[1.0] * len(shapes), old=[2.0] * len(shapes))


@pytest.fixture
def mixed(tmp_path):
    shapes = product(n=[64, 8], k=[7], rows=[1, 2, 4, 8])[:-1]
    new = [8, 10, 12.5, [9, 12] * 10, "wrong", 10, "unsupported"]
    made = record(shapes, new=new, old=[10, 10, 10, 10, 10, "fault", 10])
    (tmp_path / "ab.jsonl").write_text(record_text(made))
    return "ab.jsonl"


def test_the_terminal_has_every_verdict_without_colour(cli, mixed):
    lines = cli("show", mixed).out.splitlines()
    start = lines.index("Time of new over that of old, in chain")
    assert lines[start + 1 : start + 7] == [
        "rows \\ n               8       64",
        "1                  wrong  0.800 <",
        "2         baseline fault  1.000 =",
        "4                      -  1.250 >",
        "8                      -  1.039 ?",
        "geomean 1.010, best 0.800 at 64:7:1, worst 1.250 at 64:7:4; 2 of 7 cells wrong",
    ]


def test_the_terminal_colours_by_verdict(cli, mixed):
    out = cli("show", mixed, FORCE_COLOR="1", NO_COLOR="", TERM="xterm").out
    assert "\x1b[32m0.800 <" in out and "\x1b[31m1.250 >" in out and "\x1b[33m1.039 ?" in out


def test_markdown_leads_with_the_grid_and_folds_the_rest(cli, tmp_path, mixed):
    result = cli("show", mixed, "--markdown", "ab.md")
    text = (tmp_path / "ab.md").read_text(encoding="utf-8")
    lead, _, rest = text.partition("<details>")
    places = [" ".join(each.split()) for each in texts_in(lead)]
    assert places[places.index("64") + 1 :][:9] == [
        *("1", "wrong ❌", "0.800 < 🟩"),
        *("2", "baseline fault ❌", "1.000 = ⬜"),
        *("4", "-", "1.250 > 🟥"),
    ]
    assert "median us" in rest and "median us" not in lead
    assert "<table>" in PARSER.render(text).partition("<details>")[2].partition("</details>")[0]
    assert texts_in(text)[-1] == result.last_line


def test_json_has_the_grid_by_rows(cli, mixed):
    (grid,) = cli("show", mixed, "--json").json["grids"]
    assert grid["across"] == dict(field="n", values=[8, 64]) and grid["wrong"] == 2
    assert [row[1]["word"] for row in grid["cells"]] == ["FASTER", "SAME", "SLOWER", "UNDECIDED"]
    assert grid["cells"][3][0] is None and grid["cells"][1][0]["of_baseline"]


def test_the_report_tints_each_verdict_differently(cli, tmp_path, mixed, browser):
    assert cli("report", mixed).code == 0
    table = opened(browser, tmp_path / "report.html").locator("section table").first
    tints = table.locator("td:last-child").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell).backgroundColor)"
    )
    assert len(set(tints)) == 4


def test_a_wide_grid_is_split_and_users_values_stay_text(cli, tmp_path):
    made = even(product(a=[NAME, *range(20)], b=[*range(19), "[red]x"]))
    (tmp_path / "wide.jsonl").write_text(record_text(made))
    out = cli("show", "wide.jsonl", "--markdown", "wide.md").out
    table = out[out.index("Time of new") : out.rindex("geomean")]
    assert table.count("0.500 <") == 420 and max(map(len, table.splitlines())) <= 100
    assert "[red]x" in table
    assert {NAME, "[red]x"} <= set(texts_in((tmp_path / "wide.md").read_text(encoding="utf-8")))


def test_without_a_baseline_the_ratio_is_to_the_floor():
    (grid,) = grids(record(product(a=[1, 2], b=[1, 2]), None, new=[2, 4, 6, 8], floor=[2] * 4))
    assert grid.over == Variant("floor")
    assert {place: (each.ratio, each.word) for place, each in grid.squares.items()} == {
        (1, 1): (1, None),
        (1, 2): (2, None),
        (2, 1): (3, None),
        (2, 2): (4, None),
    }


def test_a_cell_with_no_baseline_time_never_shows_the_floor_s_ratio():
    shapes = product(a=[1, 2], b=[1, 2])
    (grid,) = grids(record(shapes, new=[4] * 4, old=[8, "unsupported"], floor=[1] * 4))
    assert [each.ratio for each in grid.squares.values()] == [pytest.approx(0.5), None, None, None]


def test_further_fields_that_multiply_out_get_a_grid_each():
    plane = product(n=[1, 2, 3], rows=[1, 2, 3])
    found = grids(even([*plane, *(shape | dict(dtype="bf16") for shape in plane)]))
    assert [(grid.where, len(grid.squares)) for grid in found] == [
        (dict(dtype=None), 9),
        (dict(dtype="bf16"), 9),
    ]


def test_other_runs_have_no_grid():
    square = even(product(a=[1, 2], b=[1, 2]))
    assert grids(square)
    assert not grids(replace(square, run=replace(square.run, command="exact")))
    assert not grids(record(square.run.sweep.shapes, new=["not_run"] * 4, old=[1] * 4))
    assert not grids(even(product(a=[1, 2], b=[1])))
    assert not grids(read_record(KSR_RECORD))
    assert grids(even([dict(a=i, b=i) for i in range(100)]))
    assert not grids(even([dict(a=i, b=i) for i in range(101)]))


@given(st.dictionaries(st.tuples(st.integers(0, 4), st.integers(0, 4)), st.floats(0.5, 2)))
def test_every_shape_lands_in_its_own_place(ratios):
    ratios |= {(5, 5): 1.0, (6, 6): 1.0}
    shapes = [dict(a=a, b=b) for a, b in ratios]
    (grid,) = grids(record(shapes, new=[*ratios.values()], old=[1.0] * len(ratios)))
    turned = grid.down.field == "b"
    found = {place[:: -1 if turned else 1]: each.ratio for place, each in grid.squares.items()}
    assert found == pytest.approx(ratios)
    assert grid.summary.geomean == pytest.approx(statistics.geometric_mean(ratios.values()))
