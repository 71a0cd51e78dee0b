from importlib.util import find_spec

import pytest
import torch

from tests.support import write_sweep

CHECKS = {"exact sums", "single products", "random data", "a late producer"}


def exact_cells(cli, target, *options):
    result = cli("exact", target, *options, "--repeat", "3", "--json")
    assert result.code == 0, result.json["problems"]
    ran = [cell for cell in result.json["cells"] if cell["status"] != "unsupported"]
    assert all(cell["status"] == "ok" and set(cell["checks"]) >= CHECKS for cell in ran)
    return ran


def test_both_gemv_lanes_are_exact(cli):
    assert len(exact_cells(cli, "nvfp4-gemv", "--lane=fast", "--lane=lut")) == 13 * 9


def test_fast_is_exact_with_more_blocks_than_sms(cli, tmp_path):
    sweep = write_sweep(tmp_path, "nvfp4_gemv", shapes=["70:448:300", "200001:256:1"])
    assert len(exact_cells(cli, sweep, "--lane=fast")) == 2


def test_every_kind_of_gemm_tile_is_exact(cli):
    cells = len(exact_cells(cli, "nvfp4-gemm", "--lane=dispatch"))
    # At k = 32, nine settings have too many slices. Only Hopper has wgmma, and room for all tiles.
    assert cells == 11 * 21 - 2 * 9 if torch.cuda.get_device_capability() == (9, 0) else cells > 100


def test_the_fp4_lane_is_exact(cli):
    """Only sm_120 and sm_121 run the instruction. At k = 32, one setting has too many slices."""
    assert len(exact_cells(cli, "nvfp4-gemm", "--lane=fp4_mma", "--shape=n=257,1000")) == 6 * 3 - 2


@pytest.mark.parametrize("lane", ["cublas", "humming"])
def test_a_gemm_peer_is_right(cli, tmp_path, lane):
    if lane == "humming" and not find_spec("humming"):
        pytest.skip("needs the `peers` extra")
    sweep = write_sweep(tmp_path, "nvfp4_gemm", shapes=["64:4096:4096"], lanes=[lane])
    result = cli("exact", sweep, "--json")
    assert [cell["status"] for cell in result.json["cells"]] == ["ok"], result.json["problems"]


@pytest.mark.parametrize(("family", "shape"), [("gemv", "4096:2048:1"), ("gemm", "16:4096:2048")])
@pytest.mark.alone
def test_stamps_mark_the_phases_in_order(cli, tmp_path, family, shape):
    sweep = write_sweep(tmp_path, f"nvfp4_{family}", shapes=[shape], regimes=["single"])
    result = cli("stamps", sweep, "--json")
    assert result.code == 0, result.out
    (reading,) = result.json["stamps"]
    times = [reading["marks_us"][mark] for mark in ("first_record", "loop_done", "exit")]
    assert 0 < times[0] < times[1] <= times[2]
