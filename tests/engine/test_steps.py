import json

import pytest

from mkbench.judge.steps import kinds_of
from mkbench.record.types import StepTime, StepTimes
from tests.support import write_family

FAMILY = """
import torch
from mkbench import Call, Family, InOut, Scratch, close

def count(x, counter, w):
    counter += 1
    x += w[0]

def finish(x, counter):
    assert counter == 20, "a run of steps did not start from the lane's own state"
    counter.zero_()

def many(gpu, x, w):
    x, counter = InOut("x", x), Scratch("counter", (), torch.int32)
    steps = [Call(count, (x, counter, w), name="<b>[add]" if i % 2 else None) for i in range(20)]
    return [*steps, Call(finish, (x, counter), bytes_read=7)]

def one(gpu, x, w):
    return [Call(lambda x, w: x.add_(20 * w[0]), (InOut("x", x), w))]

FAMILY = Family(
    shapes=[dict(n=64)],
    inputs=lambda n: dict(x=torch.randn(n), w=torch.randn(2, n)),
    reference=lambda x, w: dict(x=x.double() + 20 * w[0].double()),
    check=lambda got, want, inputs: close(got["x"], want["x"], atol=1e-3),
    lanes=dict(many=many, one=one),
    hot=("x",),
)
"""


def test_every_step_is_timed_from_the_state_that_the_lane_has_by_then(cli, tmp_path):
    family, record = write_family(tmp_path, FAMILY), tmp_path / "steps.jsonl"
    trace = tmp_path / "trace.json"
    result = cli("steps", family, "--device=cpu", "--out", record, "--perfetto", trace, "--json")
    assert [cell["status"] for cell in result.json["cells"]] == ["ok"], result.json["problems"]
    (reading,) = result.json["steps"]
    named = [(step["name"], step["bytes_read"]) for step in reading["steps"]]
    assert named == [("count", 512), ("<b>[add]", 512)] * 10 + [("finish", 7)]
    slices = [each for each in json.loads(trace.read_text())["traceEvents"] if each["ph"] == "X"]
    assert [each["name"] for each in slices] == [name for name, _ in named]
    assert [each["ts"] for each in slices] == sorted(each["ts"] for each in slices)

    assert "\n<b>[add] " in cli("show", record, "--chart", tmp_path / "steps.svg").out
    assert "&lt;b&gt;[add]" in (tmp_path / "steps.svg").read_text()
    cli("report", record, "--out", tmp_path / "report.html")
    assert "<b>[add]" not in (page := (tmp_path / "report.html").read_text())
    assert "The mean step of each name" in page


def test_a_lane_of_one_step_is_sent_to_stamps(cli, tmp_path):
    result = cli("steps", write_family(tmp_path, FAMILY), "--lane=one", "--device=cpu", "--json")
    assert (result.code, result.json["steps"]) == (3, [])
    assert "only one step" in result.json["cells"][0]["detail"]


def test_a_kind_has_its_mean_time_and_its_share_of_the_floor():
    steps = [StepTime("a", 3, 100), StepTime("b", -0.5, 0), StepTime("a", 5, 300)]
    subject = dict(family="f", shape={}, lane="l")
    a, b = kinds_of(StepTimes(**subject, steps=steps, whole_us=8, floor_us=4, floor_bytes=400))
    assert (a.count, a.us, a.floor_us, a.over_floor, a.total_us) == pytest.approx((2, 4, 2, 2, 8))
    assert (b.floor_us, b.over_floor) == (0, None)
