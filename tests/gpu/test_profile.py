import pytest

from mkbench.paths import toolkit_program

pytestmark = pytest.mark.alone


def test_the_profile_is_of_the_cells_kernel_alone(cli):
    if not toolkit_program("ncu"):
        pytest.skip("needs ncu")
    result = cli("profile", "--shape", "8:4096:4096", "--json")
    assert result.code == 0, result.json["reason"]
    (found,) = result.json["profiles"]
    assert "v2" in found["kernel"] and found["stalls"]["barrier"] > 0
    assert found["local_load_bytes"] == found["local_store_bytes"] == 0
    assert 0 < found["occupancy_percent"] <= found["possible_occupancy_percent"]
    if found["dram_gb_per_s"] is not None:
        weights = 4096 * 4096 * 9 / 16
        assert found["dram_gb_per_s"] * found["duration_us"] * 1000 == pytest.approx(weights, 0.25)
