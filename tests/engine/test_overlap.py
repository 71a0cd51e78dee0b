import json
import shlex

import pytest

from tests.support import FAMILIES, ROOT, mkbench

NEIGHBOURS = FAMILIES / "neighbours"
BESIDE = ("--device", "cpu", "--beside", NEIGHBOURS, "--beside-shape", "ms=25")
LANES = "slips,tramples,dies,short,hides"


def test_a_lane_that_runs_alongside_is_hidden_and_one_that_queues_is_exposed(cli):
    result = cli(
        "overlap",
        NEIGHBOURS,
        *BESIDE,
        "--beside-lane",
        "queues",
        "--lane",
        "hides,queues",
        "--json",
    )
    assert (result.code, result.json["verdict"]) == (0, "CPU ONLY")
    hides, queues = result.json["overlaps"]
    for order in ("background_first", "lane_first"):
        assert (hides[order]["exposed_us"], queues[order]["exposed_us"]) == (0, 10_000)
        together = hides[order]["median_us"]
        assert hides[order]["exposed_us"] == together - hides["background_alone_us"]
    assert (hides["lane_alone_us"], hides["background_alone_us"]) == (10_001, 25_001)
    assert cli("show", result.json["record"], "--json").json == result.json
    assert "4 then 6: median us" in cli("show", result.json["record"]).out


@pytest.fixture(scope="module")
def in_company(tmp_path_factory):
    """One lane ends its worker, and the others must really run beside the background."""
    folder = tmp_path_factory.mktemp("company")
    return mkbench(folder, "overlap", NEIGHBOURS, *BESIDE, "--lane", LANES, "--json")


def test_a_fault_that_shows_only_in_company_costs_that_lane_alone(in_company):
    result = in_company
    cells = {(cell["lane"], cell["shape"]["ms"]): cell for cell in result.json["cells"]}
    assert (result.code, result.json["complete"], len(cells)) == (1, True, 10)
    assert [each["lane"] for each in result.json["overlaps"]] == ["hides"]
    assert cells["slips", 4]["detail"].startswith("checking it together")
    statuses = {lane: [cells[lane, ms]["status"] for ms in (4, 6)] for lane in LANES.split(",")}
    assert statuses["slips"] == ["wrong", "not_run"]
    assert statuses["dies"] == ["fault", "fault"]
    assert statuses["short"] == ["not_run", "unsupported"]

    rerun = shlex.split(result.json["problems"][0]["rerun"])
    assert rerun[3:9] == ["--shape", "ms=4", "--shape", "ms=6", "--lane", "slips"]
    assert "--beside-shape=ms=25" in rerun


def test_the_backgrounds_output_is_checked_too(in_company):
    cell = next(each for each in in_company.json["cells"] if each["lane"] == "tramples")
    assert (in_company.code, cell["status"]) == (1, "wrong")
    assert cell["detail"].startswith("the background, neighbours hides at 25: checking it together")


def test_two_families_may_each_have_a_helper_of_the_same_name(cli, tmp_path):
    source = (FAMILIES / "paced" / "family.py").read_text()
    for name, factor in (("front", 2), ("back", 3)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "family.py").write_text(source.replace("() * 2", f"() * {factor}"))
        (tmp_path / name / "pace.py").write_text(f"MS, FACTOR = 1, {factor}")
    assert cli("overlap", "front", "--beside", "back", "--device", "cpu").code == 0


def test_the_shipped_pair_and_background_on_the_cpu(cli):
    result = cli("overlap", "--device", "cpu", "--beside-shape", "megabytes=1", "--json")
    (overlap,) = result.json["overlaps"]
    assert (result.code, overlap["lane"]) == (0, "torch")
    assert [cell["status"] for cell in result.json["cells"]] == ["not_run", "not_run", "ok"] * 2
    built = cli(
        "build", ROOT / "mkbench" / "supervisor" / "streaming", "--arch", "sm_90a", "--json"
    )
    assert (built.code, built.json["builds"][0]["launches"][0]["shared_bytes"]) == (0, 170 << 10)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--beside", "krs"], "--beside: unknown sweep or family 'krs'"),
        (["--beside-set", "shard=0.5"], "--beside-set: unknown knob 'shard'"),
        (["--beside-shape", "0"], "--beside-shape: 0: megabytes must be"),
        (["unseen"], "at most 16 shapes"),
    ],
)
def test_bad_usage_exits_2_before_any_gpu_is_sought(cli, args, cause):
    result = cli("overlap", *args)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_record_whose_rounds_do_not_line_up_is_refused(cli, tmp_path):
    samples = dict(lane_us=[1], background_us=[1], background_first_us=[1], lane_first_us=[])
    line = dict(kind="overlap", family="f", shape={}, lane="a", background="b", **samples)
    (tmp_path / "r.jsonl").write_text(f'{{"kind":"run","schema":1}}\n{json.dumps(line)}\n')
    assert "r.jsonl:2: not a valid record: an overlap needs" in cli("show", "r.jsonl").err
