import pytest
from hypothesis import given
from hypothesis import strategies as st

from mkbench.errors import BadInput
from mkbench.judge.ranges import Range, edges_to_narrow, ranges_of, where_it_fails
from mkbench.judge.verdict import judge
from mkbench.record.points import Point
from mkbench.record.types import Cell, Record, Run
from mkbench.spec.ladder import DEFAULT_SPAN, between, ladder, magnitude_text, span_of
from mkbench.spec.sweep import Sweep, Variant

FP32, F16 = (1.2e-38, 3.4e38), (2**-14, 65504.0)


def test_the_ladder_is_every_decade_that_the_type_holds_and_the_ends():
    assert ladder(DEFAULT_SPAN, *FP32) == [float(f"1e{power}") for power in range(-30, 31)]
    assert ladder(DEFAULT_SPAN, *F16) == [6.2e-5, *(float(f"1e{p}") for p in range(-4, 5)), 6.5e4]
    assert ladder((0.25, 123.0), *F16) == [0.25, 1, 10, 100, 123]
    assert ladder((7.0, 7.0), *F16) == [7]
    assert ladder((1e5, 1e6), *F16) == []


@pytest.mark.parametrize(
    "text", ["", "1", "1:2:3", "a:b", "0:1", "2:1", "1:inf", "nan:1", "1:1e101"]
)
def test_a_span_that_means_nothing(text):
    with pytest.raises(BadInput, match="LOW:HIGH"):
        span_of(text)


def test_between_keeps_to_two_digits():
    assert (between(9.9, 11.0), between(6.5e4, 6.6e4), between(65280.0, 6.7e4)) == (10, None, 6.6e4)
    assert [*map(magnitude_text, (1e-30, 65504.0, 30.0))] == ["1e-30", "6.5504e4", "30"]


@given(st.floats(1e-30, 9e29))
def test_bisection_closes_in_on_any_edge(edge):
    found, wanted = {}, ladder(DEFAULT_SPAN, *FP32)
    while wanted:
        found |= {each: Point(each, "right" if each <= edge else "NaN") for each in wanted}
        wanted = edges_to_narrow(sorted(found.values()))
    (only,) = ranges_of(sorted(found.values()))
    assert only.high <= edge < 1.1001 * only.high and len(found) <= 61 + 7


def decades(*outcomes):
    return [Point(10.0**power, outcome) for power, outcome in enumerate(outcomes)]


def test_a_hole_splits_the_range():
    points = decades("zeros", "zeros", "right", "NaN", "right", "right", "answer overflows")
    assert ranges_of(points) == [
        Range(100, 100, ["10: zeros"], ["1e3: NaN"]),
        Range(1e4, 1e5, ["1e3: NaN"], ["1e6: not judged, answer overflows"]),
    ]
    assert where_it_fails(points) == "from 10 down (zeros) and at 1e3 (NaN)"
    assert len(edges_to_narrow(points)) == 3


CELLS = dict(
    right=dict(status="ok", points=decades("right", "unsupported")),
    wrong=dict(status="wrong", points=decades("right", "NaN")),
    vacuous=dict(status="not_run", points=decades("check passes zeros")),
    fault=dict(status="fault"),
    idle=dict(status="not_run"),
)


@pytest.mark.parametrize(
    ("device", "lanes", "word"),
    [
        ("cuda", dict(served="right", other="wrong", third="fault"), "PASS"),
        ("cuda", dict(served="wrong", other="right"), "FAIL"),
        ("cuda", dict(served="fault", other="right"), "FAIL"),
        ("cuda", dict(served="vacuous", other="right"), "NOT JUDGED"),
        ("cuda", dict(other="right"), "NOT JUDGED"),
        ("cpu", dict(served="idle", other="wrong"), "CPU ONLY"),
        ("cpu", dict(served="vacuous", other="right"), "NOT JUDGED"),
        ("cpu", dict(served="idle", other="vacuous"), "NOT JUDGED"),
    ],
)
def test_only_the_served_lane_is_judged(device, lanes, word):
    shape, variants = dict(n=1), tuple(map(Variant, lanes))
    named = dict(name="s", family="f", served="served", magnitudes=DEFAULT_SPAN)
    sweep = Sweep(shapes=(shape,), variants=variants, **named)
    cells = (Cell(family="f", shape=shape, lane=k, **CELLS[v]) for k, v in lanes.items())
    run = Run(command="magnitudes", device=device, sweep=sweep)
    assert judge(Record(run, tuple(cells))).word == word
