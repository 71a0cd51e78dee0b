"""What the harness finds although the family's check does not."""

import pytest
import torch

from mkbench import Family, Fixture, close
from mkbench.engine.case import Case
from mkbench.engine.checks.vacuity import require_a_real_check
from tests.support import run_here, write_sweep

TINY, HUGE = 5e-10, 91000


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loose")
    sweep = write_sweep(folder, "sums", shapes=[dict(magnitude=[1, TINY, HUGE])])
    found = run_here(folder, "exact", sweep, "--lane", "all", "--device", "cpu", "--json").json
    return {(cell["lane"], cell["shape"]["magnitude"]): cell for cell in found["cells"]}


@pytest.mark.parametrize(
    ("lane", "magnitude", "status", "detail"),
    [
        (
            "drops_a_tail",
            1,
            "wrong",
            "it drops a tail: the right answer depends on 'x' at index 16383",
        ),
        ("shares_drop_a_tail", 1, "wrong", "it drops a tail"),
        ("spoils_and_raises", 1, "error", "too late"),
        ("changes_the_original", 1, "error", "the lane or the check changed input 'x' in place"),
        ("drops_a_head", 1, "wrong", "it drops a head"),
        ("all_nan", 1, "error", "it accepts a NaN"),
        ("nan_reference", 1, "error", "the reference for 'y' is all NaN"),
        ("jitters_and_drops_a_tail", 1, "wrong", "it drops a tail"),
        (
            "short_sums_checked",
            1,
            "wrong",
            "bits of 'y' are right, as after partial sums in 16 bits",
        ),
        ("f16_staging", HUGE, "wrong", "overflow, as in f16 staging: input 'x' reaches 9"),
        ("padding_times_zero", 1, "wrong", "it reads padding beyond input 'x'"),
        ("wide_tolerance", TINY, "error", "it accepts zeros for 'y', whose true values reach 4.1"),
        ("zeros", TINY, "error", "the check is vacuous"),
        ("blind_to_nan", 1, "error", "the check is vacuous on other random data: it accepts a NaN"),
        ("never_complains", 1, "error", "the check is vacuous"),
    ],
)
def test_it_is_caught_and_named(cells, lane, magnitude, status, detail):
    assert cells[lane, magnitude]["status"] == status
    assert detail in cells[lane, magnitude]["detail"]


def test_right_lanes_pass_even_where_a_loud_tail_overflows(cells):
    right = [("torch", each) for each in (1, TINY, HUGE)]
    right += [(lane, 1) for lane in ("f16_staging", "wide_tolerance", "spoils_what_it_checks")]
    right += [("shares", 1), ("needs_no_twin", 1), ("numpy_reference", 1)]
    assert [cells[each]["detail"] for each in right] == [None] * len(right)
    assert "warnings" not in cells["torch", 1]


def test_short_sums_that_the_check_allows_get_a_warning(cells):
    assert cells["short_sums", 1]["status"] == "ok"
    assert "as after 16-bit sums" in cells["short_sums", 1]["warnings"][0]


def test_one_small_output_that_lies_near_zero_by_chance_is_not_vacuous():
    family = Family(
        shapes=[{}],
        inputs=lambda: dict(x=torch.randn(1)),
        reference=lambda x: dict(y=x),
        check=lambda got, want, _: close(got["y"], want["y"], atol=0.05),
        lanes=dict(any=lambda gpu: []),
    )
    cases = [
        Case(family, "", Fixture(family.inputs), {}, s, torch.device("cpu")) for s in range(200)
    ]
    unlucky = [case for case in cases if case.inputs["x"].abs() < 0.05]
    for case in unlucky:
        require_a_real_check(case, family.lane("any"), dict(y=case.inputs["x"]))
    assert unlucky and all(case.tested_checks for case in unlucky)


STRUCTURED = """
import torch
from mkbench import Call, Family, Out, close

def inputs(kind):
    a = torch.randn(64, 64)
    kinds = dict(lower=a.tril(), symmetric=a + a.T, padded=a * (torch.arange(64) < 50))
    return dict(a=kinds[kind], x=torch.randn(64), kind=kind)

def reads_a_part(gpu, a, x, kind):
    def run(a, x, y, residual):
        parts = dict(lower=a.tril(), symmetric=a.tril() + a.tril(-1).T, padded=a[:, :50])
        y.copy_(parts[kind] @ x[: parts[kind].shape[1]])
        residual.zero_()
    return [Call(run, (a, x, Out("y", 64, a.dtype), Out("residual", 1, a.dtype)))]

FAMILY = Family(
    shapes=[dict(kind=each) for each in ("lower", "symmetric", "padded")],
    inputs=inputs,
    reference=lambda a, x: dict(y=a.double() @ x.double(), residual=torch.tensor([1e-12])),
    check=lambda got, want, _: close(*(torch.cat([*e.values()]) for e in (got, want)), atol=1e-4),
    lanes=dict(torch=reads_a_part),
    near_zero=["residual"],
)
"""


def test_a_lane_may_rely_on_its_inputs_structure_and_an_output_may_be_near_zero(cli, tmp_path):
    (tmp_path / "family.py").write_text(STRUCTURED)
    assert cli("exact", ".", "--device", "cpu", "--json").json["problems"] == []


UNORDERED = """
import torch
from mkbench import Call, Family, Out, same_top_k

def lane_of(select):
    def lane(gpu, x, n):
        return [Call(lambda x, top: top.copy_(select(x[:n])), (x, Out("top", 64, torch.int64)))]
    return lane

FAMILY = Family(
    shapes=[dict(n=n, padding=padding) for n in (1000, 1001, 1002) for padding in (0, 8)],
    inputs=lambda n, padding: dict(x=torch.randn(n + padding), n=n),
    reference=lambda x, n: dict(top=x[:n].topk(64).indices),
    check=lambda got, want, inputs: same_top_k(got["top"], want["top"], inputs["x"]),
    lanes=dict(
        by_column=lane_of(lambda x: x.topk(64).indices.sort().values),
        drops_a_tail=lane_of(lambda x: x[:-1].topk(64).indices),
        repeats=lane_of(lambda x: x.topk(32).indices.repeat(2)),
    ),
)
"""


def test_a_loud_tail_is_fair_to_outputs_in_any_order(cli, tmp_path):
    (tmp_path / "family.py").write_text(UNORDERED)
    cells = cli("exact", ".", "--lane", "all", "--device", "cpu", "--json").json["cells"]
    assert {cell["detail"] for cell in cells if cell["lane"] == "by_column"} == {None}
    blamed = {(c["lane"], c["shape"]["padding"]) for c in cells if "a tail" in (c["detail"] or "")}
    assert blamed == {("drops_a_tail", 0)}
