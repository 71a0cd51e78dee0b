import shutil

import pytest
import yaml

from mkbench.paths import SWEEPS
from tests.support import FAMILIES, write_sweep

ARCHS = {"sm_90a", "sm_100a", "sm_120a", "sm_121a"}
STACK = """__global__ void rowsum(const float* x, float* y, int cols) {
  float kept[64];
  for (int i = 0; i < cols; ++i) kept[(int)x[i]] = i;
  for (int i = 0; i < cols; ++i) y[i] = kept[(int)y[i]];
}"""
SPILL = """__global__ void __maxnreg__(24) rowsum(const volatile float* x, volatile float* y, int) {
  float kept[64];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) kept[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) y[i] = kept[i];
}"""
WITH_OPTIONS = """
from dataclasses import replace
plain = next(iter(FAMILY.lanes.values()))
def lane(gpu, x):
    return [replace(step, %s) for step in plain(gpu, x)]
FAMILY = replace(FAMILY, lanes=dict(only=lane))
"""


def test_the_served_cells_of_ksr_build_for_all_four_architectures_without_a_spill(cli, tmp_path):
    """tests/gpu/test_w4a8.py builds the other cells too, which takes minutes on two cores."""
    shapes = yaml.safe_load((SWEEPS / "ksr.yaml").read_text())["shapes"]
    result = cli(
        "build", write_sweep(tmp_path, "w4a8", shapes=shapes, lanes=["v1", "v2"]), "--json"
    )
    assert result.code == 0, result.json["reason"]
    compiled = [each for each in result.json["builds"] if each["status"] == "ok"]
    assert {each["arch"] for each in compiled} == ARCHS and len(compiled) == len(ARCHS) * 11 * 2


def test_a_shard_builds_only_its_own_shapes(cli, tmp_path):
    sweep = write_sweep(tmp_path, "rowsum", shapes=[dict(rows=[1, 2, 3, 4], cols=8)])
    builds = cli("build", sweep, "--arch", "sm_90a", "--shard", "2/2", "--json").json["builds"]
    assert {each["shape"]["rows"] for each in builds} == {2, 4}


def test_here_needs_a_gpu_and_takes_no_architecture(cli):
    result = cli("build", FAMILIES / "rowsum", "--here", CUDA_VISIBLE_DEVICES="")
    assert result.code == 3 and "no GPU" in result.last_line
    result = cli("build", FAMILIES / "rowsum", "--here", "--arch", "sm_90a")
    assert result.code == 2 and "does not go with --arch" in result.err


def test_an_architecture_with_no_plan_is_no_pass(cli):
    result = cli("build", "w4a8", "--arch", "sm_75")
    assert result.code == 3
    assert "nothing was compiled for sm_75" in result.last_line


@pytest.mark.parametrize(
    ("source", "code", "reason"),
    [
        (None, 0, "PASS - 1 kernel compiled for sm_90a"),
        (STACK, 1, "rowsum has a stack frame of 256 bytes"),
        (SPILL, 1, "rowsum spills"),
        ("__global__ void rowsum(float*, float*) {}", 1, "takes 2 arguments, and got 3"),
    ],
    ids=["clean", "stack", "spill", "arguments"],
)
def test_a_users_kernel(cli, tmp_path, source, code, reason):
    shutil.copytree(FAMILIES / "rowsum", tmp_path / "rowsum")
    if source:
        (tmp_path / "rowsum" / "rowsum.cu").write_text(source)
    result = cli("build", "./rowsum", "--arch", "sm_90a")
    assert result.code == code
    assert reason in result.last_line


def build_rowsum(cli, tmp_path, arch, options):
    """Builds the rowsum family with more options for its launch."""
    shutil.copytree(FAMILIES / "rowsum", tmp_path / "rowsum")
    with (tmp_path / "rowsum" / "family.py").open("a") as family:
        family.write(WITH_OPTIONS % options)
    return cli("build", "./rowsum", "--arch", arch)


@pytest.mark.parametrize(
    ("arch", "options", "code", "reason"),
    [
        ("sm_80", "shared_bytes=163 << 10", 0, "1 kernel compiled for sm_80"),
        ("sm_80", "shared_bytes=164 << 10", 1, "may have 166912 shared bytes"),
        ("sm_89", "shared_bytes=100 << 10", 1, "may have 101376 shared bytes"),
        ("sm_120", "shared_bytes=100 << 10", 1, "may have 101376 shared bytes"),
        ("sm_86", "pdl=True", 3, "with PDL, for which a GPU must be sm_90 or later"),
        ("sm_80", "grid=2, cluster=2", 3, "with clusters, for which a GPU must be sm_90 or later"),
        ("sm_90", "grid=2, cluster=2, pdl=True", 0, "1 kernel compiled for sm_90"),
    ],
)
def test_each_architecture_is_held_to_its_own_limits(cli, tmp_path, arch, options, code, reason):
    result = build_rowsum(cli, tmp_path, arch, options)
    assert result.code == code and reason in result.last_line


@pytest.mark.parametrize(
    ("arch", "said"),
    [
        ("sm_72", "the limits of sm_72 are not known, only those of sm_75, sm_80"),
        ("sm_80a", "the suffix a begins with sm_90a"),
        ("sm_90f", "the suffix f begins with sm_100f"),
        ("8.6", "is not an architecture such as sm_90a"),
    ],
)
def test_an_unknown_architecture_is_not_planned_as_another(cli, arch, said):
    result = cli("build", FAMILIES / "rowsum", "--arch", arch)
    assert result.code == 2 and said in " ".join(result.err.split())
