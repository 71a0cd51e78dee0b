import json
import statistics
import subprocess
import sys
from subprocess import PIPE

import pytest
import torch

from tests.support import FAMILIES, write_sweep


@pytest.mark.alone
def test_the_rowsum_example_is_checked_and_timed_beside_a_floor(cli):
    result = cli("sweep", FAMILIES / "rowsum", "--json")
    assert result.code == 0, result.out
    cells = result.json["cells"]
    assert {cell["lane"] for cell in cells if cell["samples_us"]} == {"warp", "stock", "floor"}
    assert len({len(cell["samples_us"]) for cell in cells}) == 1


@pytest.mark.alone
def test_the_floor_of_a_large_input_is_not_above_the_bus_s_peak(cli, tmp_path):
    sweep = write_sweep(
        tmp_path, "rowsum", shapes=["16384:8192"], lanes=["warp"], regimes=["chain"]
    )
    result = cli("sweep", sweep, "--out", "large.jsonl", "--json")
    gpu = json.loads((tmp_path / "large.jsonl").read_text().partition("\n")[0])["gpu"]
    (floor,) = [cell for cell in result.json["cells"] if cell["lane"] == "floor"]
    assert 0.7 < floor["gb_per_s"] / gpu["dram_gb_per_s"] < 1


@pytest.mark.alone
def test_every_regime_finds_a_planted_5_us(cli, tmp_path):
    sweep = write_sweep(
        tmp_path,
        "planted",
        shapes=[dict(n=64)],
        lanes=dict(scale=dict(us=[0, 5, 10]), cluster={}),
        baseline=dict(lane="scale", us=5),
        regimes=["chain", "single", "pair", "warm"],
    )
    report = cli("sweep", sweep, "--json").json
    assert [row["comparison"]["word"] for row in report["served"]] == ["FASTER"]
    assert report["verdict"] == "PASS"
    for regime, empty_us in report["run"]["empty_kernel_us"].items():
        cells = [cell for cell in report["cells"] if cell["regime"] == regime]
        # Samples in `pair` fall into two clusters, between which a median jumps.
        us = {cell["knobs"].get("us"): statistics.fmean(cell["samples_us"]) for cell in cells}
        assert us[10] - us[5] == pytest.approx(5, abs=0.3)
        assert 0 < empty_us < us[5] - 3


def test_a_cluster_has_the_size_that_was_asked_for(cli, tmp_path):
    lanes = dict(cluster=dict(size=[1, 2]))
    result = cli("exact", write_sweep(tmp_path, "planted", shapes=["64"], lanes=lanes), "--json")
    assert [cell["status"] for cell in result.json["cells"]] == ["wrong", "ok"]


@pytest.mark.alone
def test_stamps_find_a_planted_loop_time(cli, tmp_path):
    sweep = write_sweep(tmp_path, "planted", shapes=[dict(n=256)], lanes=dict(scale=dict(us=5)))
    result = cli("stamps", sweep, "--regime", "single", "--perfetto", "trace.json", "--json")
    assert result.code == 0, result.out
    (reading,) = result.json["stamps"]
    assert reading["launches"] >= 100
    assert reading["medians_us"]["loop"] == pytest.approx(5, abs=0.2 + reading["tick_ns"] / 1000)
    assert reading["medians_us"]["loop"] < reading["medians_us"]["span"] < reading["stamped_us"]
    assert not any(cell["samples_us"] for cell in result.json["cells"])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len({event["tid"] for event in events if event["ph"] == "X"}) == 8


@pytest.mark.alone
def test_stamps_read_both_w4a8_lanes(cli, tmp_path):
    lanes = dict(v1=dict(ksr=2, tile=16), v2={})
    sweep = write_sweep(tmp_path, "w4a8", shapes=["8:2048:4096"], lanes=lanes)
    result = cli("stamps", sweep, "--lane", "all", "--json")
    readings = {reading["lane"]: reading for reading in result.json["stamps"]}
    assert len(readings["v1"]["timeline"]) == 256
    for lane in lanes:
        assert None not in readings[lane]["medians_us"].values()
    assert result.code == 3
    assert "no launch has a Stamps argument" in result.json["reason"]  # of the torch lane


@pytest.mark.alone
def test_doctor_with_a_cold_cache_twice(cli, tmp_path):
    """The second time, NVRTC's own cache has seen the kernels and ours has not."""
    for cache in ("first", "second"):
        result = cli("doctor", "--wait", 600, MKBENCH_CACHE=str(tmp_path / cache))
        assert result.code == 0, result.out
        assert "ticks every" in result.out


@pytest.mark.alone
def test_a_night_needs_the_card_to_itself_and_a_baseline(cli, tmp_path):
    sweep = write_sweep(tmp_path, "planted", shapes=[dict(n=64)], lanes=["scale"])
    holds = "import torch; torch.zeros(1, device='cuda'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holds], stdin=PIPE, stdout=PIPE) as other:
        other.stdout.readline()
        refused, shared = cli("nightly", sweep), cli("nightly", sweep, "--share-gpu")
        other.communicate(b"\n")
    assert refused.code == 3 and "the GPU is in use by process" in refused.last_line
    assert shared.code == 3 and "make one with --accept" in shared.last_line


@pytest.mark.alone
def test_a_capture_gets_the_memory_that_torch_has_cached(rig):
    most = torch.cuda.mem_get_info()[0] * 2 // 3
    torch.empty(most, dtype=torch.uint8, device="cuda")
    made = []
    rig.device.batch(
        [lambda: made.append(torch.ones(most, dtype=torch.uint8, device="cuda")[-1])]
    )()
    assert made.pop().item() == 1
    rig.device.release_graphs()
