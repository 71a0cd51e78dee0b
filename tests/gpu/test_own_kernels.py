"""The ways in which a user brings a kernel, or data."""

import shlex

import pytest
import torch
from safetensors.torch import save_file

from mkbench.runtime.nvcc import nvcc_version
from tests.support import FAMILIES, follow_the_tutorial, write_sweep


def timed_lanes(result):
    return {cell["lane"] for cell in result.json["cells"] if cell["samples_us"]}


@pytest.mark.alone
def test_a_new_family_is_right_and_gets_a_verdict(cli):
    assert cli("new", "mine").code == 0
    assert cli("exact", "mine", "--lane", "all").code == 0
    swept = cli("sweep", "mine/mine.yaml", "--json")
    assert swept.code == 0, swept.json["reason"]
    assert [row["comparison"]["word"] for row in swept.json["served"]] == ["FASTER"] * 2


@pytest.mark.alone
def test_a_users_lane_races_a_shipped_one(cli, tmp_path):
    sections = dict(shapes=["8:1024:1024"], lanes=["naive", "v2"], baseline="v2", regimes="chain")
    result = cli("sweep", write_sweep(tmp_path, "joined", **sections), "--json")
    assert timed_lanes(result) == {"naive", "v2", "floor"}
    assert result.code == 1 and "x the time of v2" in result.json["reason"]


@pytest.mark.alone
def test_a_triton_kernel_is_a_lane(cli):
    pytest.importorskip("triton")
    result = cli("sweep", FAMILIES / "softmax", "--json")
    assert result.code == 0, result.json["problems"]
    assert timed_lanes(result) == {"fused", "torch", "floor"}


@pytest.mark.alone
def test_an_ordinary_cu_file_runs_through_nvcc(cli):
    if not nvcc_version():
        pytest.skip("needs nvcc")
    result = cli("sweep", FAMILIES / "ordinary", "--json")
    assert result.code == 0, result.json["problems"]
    assert result.json["cells"][0]["launches"][0]["compiler"].startswith("nvcc")


def test_w4a8_is_right_on_weights_from_a_file(cli, tmp_path):
    heavy_tailed = torch.randn(200, 640) * torch.randn(200, 1).exp() * torch.randn(640).exp()
    save_file({"layer.weight": heavy_tailed.bfloat16()}, tmp_path / "model.safetensors")
    inputs = dict(weights="model.safetensors")
    sweep = write_sweep(tmp_path, "w4a8", shapes=["8:200:640"], inputs=inputs, baseline="v1")
    result = cli("exact", sweep, "--lane", "both", "--json")
    assert result.code == 0, result.json["problems"]
    assert all("the sweep's own data" in cell["checks"] for cell in result.json["cells"])


@pytest.mark.alone
def test_the_tutorial_works_as_written(cli, tmp_path):
    if not nvcc_version():
        pytest.skip("needs nvcc")
    _, exact, sweep = follow_the_tutorial(tmp_path)
    assert cli(*exact).code == 0
    assert "(2 faster)" in cli(*sweep).last_line
    source = tmp_path / "rmsnorm" / "rmsnorm.cu"
    source.write_text(source.read_text().replace("__syncthreads();", ""))
    broken = cli(*exact, "--json").json["problems"][0]
    assert "a race" in broken["reason"] or "lacks a barrier" in broken["reason"]
    located = cli(*shlex.split(broken["rerun"])[1:], "--sanitize", "racecheck")
    assert "Race reported between Write access at rmsnorm.cu:14" in located.out
