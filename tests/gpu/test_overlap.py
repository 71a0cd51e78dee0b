import pytest

from tests.support import FAMILIES

pytestmark = pytest.mark.alone


def test_both_lanes_are_right_beside_the_background(cli):
    result = cli("overlap", "--json")
    assert result.code == 0, result.json["problems"]
    assert [each["lane"] for each in result.json["overlaps"]] == ["v1", "v2"]
    assert all(
        each["background_alone_us"] > each["lane_alone_us"] for each in result.json["overlaps"]
    )


def test_the_two_streams_do_run_at_once(cli):
    """One warp that takes long needs next to nothing of the GPU, so a longer read hides it."""
    lane = (FAMILIES / "rowsum", "--lane", "warp", "--shape", "1:20000")
    result = cli("overlap", *lane, "--beside-shape", "megabytes=4096", "--json")
    (found,) = result.json["overlaps"]
    exposed = min(found[order]["exposed_us"] for order in ("background_first", "lane_first"))
    assert exposed < found["lane_alone_us"] / 2


def test_any_cell_may_be_the_background_and_a_call_may_be_the_lane(cli):
    beside = ("--beside", "w4a8", "--beside-shape", "8:16384:8192")
    result = cli("overlap", "--lane", "cublas,int4", *beside, "--json")
    assert (result.code, len(result.json["overlaps"])) == (0, 2), result.json["problems"]
