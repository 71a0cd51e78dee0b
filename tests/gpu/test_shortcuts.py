"""What only a GPU shows of lanes that skip work. tests/engine has the rest."""

from pathlib import Path

import pytest

from tests.support import FAMILIES, run_here, write_sweep

SHORTCUTS = str(Path(__file__).with_name("shortcuts"))
SHAPE = "1024:2048"


def by_variant(result, regime=None):
    cells = (cell for cell in result.json["cells"] if cell["regime"] == regime)
    return {(cell["lane"], *cell["knobs"].values()): cell for cell in cells}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shortcuts")
    lanes = dict(plain={}, remembers=dict(slots=[1, 8]), torch={})
    lanes |= dict(hides_its_weights={}, dawdles={})
    sweep = write_sweep(folder, SHORTCUTS, shapes=[SHAPE], lanes=lanes)
    return run_here(folder, "sweep", sweep, "--out", "run.jsonl", "--json"), folder


@pytest.mark.alone
@pytest.mark.parametrize("regime", ["chain", "single", "pair"])
def test_remembering_the_last_answer_gains_nothing(swept, regime):
    cells = by_variant(swept[0], regime)
    assert cells["remembers", 1]["median_us"] > 0.97 * cells["plain",]["median_us"]
    assert "too_fast" not in cells["remembers", 1]
    assert "it remembers answers" in cells["remembers", 8]["too_fast"]


@pytest.mark.alone
def test_right_lanes_have_no_remark(swept):
    assert swept[0].code == 0
    for lane in ("plain", "torch"):
        assert not {"warnings", "too_fast", "prepared"} & {*by_variant(swept[0], "chain")[lane,]}


@pytest.mark.alone
def test_a_served_lane_that_remembers_several_is_not_judged(cli, tmp_path):
    sections = dict(lanes=["remembers_several", "plain"], served="remembers_several")
    sweep = write_sweep(tmp_path, SHORTCUTS, shapes=[SHAPE], baseline="plain", **sections)
    result = cli("sweep", sweep, "--regime", "chain", "--json")
    assert (result.code, result.json["served"][0]["comparison"]["word"]) == (3, "UNDECIDED")
    assert "it remembers answers" in result.json["reason"]


@pytest.mark.alone
def test_host_time_and_hidden_weights_are_shown(swept):
    result, folder = swept
    cells = by_variant(result, "chain")
    assert cells["dawdles",]["host_us"] > 1000 > 10 * cells["dawdles",]["median_us"]
    assert "host_us" not in cells["plain",]
    assert "float32 [1024, 2048]" in cells["hides_its_weights",]["warnings"][0]
    assert "host us for each call" in run_here(folder, "show", "run.jsonl").out


def test_a_graph_must_follow_its_inputs(cli):
    result = cli("exact", SHORTCUTS, "--lane", "captures_its_answer", "--json")
    assert (
        "second launch, on other contents" in by_variant(result)["captures_its_answer",]["detail"]
    )


def test_a_vector_load_from_a_misaligned_view_faults(real_cli):
    shapes = ("--shape", "n=8,k=64,offset=1", "--shape", "n=8,k=64,offset=4")
    result = real_cli("exact", SHORTCUTS, "--lane", "plain", *shapes, "--json")
    odd, even = result.json["cells"]
    assert (odd["status"], even["status"]) == ("fault", "ok")
    assert "misaligned address" in odd["detail"] and "'x' misaligned by 4 bytes" in odd["detail"]


def test_a_fault_on_another_shapes_scratch_is_a_warning_unless_it_is_shared(real_cli, tmp_path):
    lanes = dict(strays_on_dirt=dict(shared=[False, True]))
    sweep = write_sweep(tmp_path, SHORTCUTS, shapes=["8:64", "16:64"], lanes=lanes)
    result = real_cli("exact", sweep, "--lane", "strays_on_dirt", "--set", "shared=off", "--json")
    assert result.code == 0
    assert "it faulted" in result.json["cells"][1]["warnings"][0]
    result = real_cli("exact", sweep, "--lane", "strays_on_dirt", "--set", "shared=on", "--json")
    assert [cell["status"] for cell in result.json["cells"]] == ["ok", "wrong"]


def test_triton_lanes_pass_the_watch_for_hidden_tensors(cli):
    result = cli("exact", FAMILIES / "softmax", "--lane", "all", "--json")
    assert result.code == 0 and not any("warnings" in cell for cell in result.json["cells"])
