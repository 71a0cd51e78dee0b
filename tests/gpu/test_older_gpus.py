"""The paths for GPUs before sm_90, from their own PTX on the card at hand."""

import pytest
import torch

from tests.older_gpus import SWEEPS
from tests.support import write_sweep


def as_arch(capability):
    major, minor = torch.cuda.get_device_capability()
    if 10 * major + minor < capability:
        pytest.skip(f"needs sm_{capability} or later")
    return dict(MKBENCH_ARCH=f"sm_{capability}")


@pytest.mark.parametrize("capability", [80, 89])
@pytest.mark.parametrize("family", SWEEPS)
def test_every_family_is_right(cli, tmp_path, family, capability):
    sweep = write_sweep(tmp_path, family, **SWEEPS[family])
    lanes = [f"--lane={each}" for each in SWEEPS[family]["lanes"] if isinstance(each, str)]
    result = cli("exact", sweep, *lanes, "--repeat=3", "--json", **as_arch(capability))
    assert result.code == 0, result.json["problems"]
    assert result.json["run"]["gpu"]["arch"] == f"sm_{capability}"
    assert {cell["status"] for cell in result.json["cells"]} == {"ok"}


def test_the_gguf_decode_lane_is_right(cli):
    shapes = ("--shape=9:2000:9472:IQ4_XS", "--shape=1:257:1056:Q8_0:bias")
    result = cli("exact", "gguf_gemm", *shapes, "--lane=decode", "--json", **as_arch(89))
    assert [cell["status"] for cell in result.json["cells"]] == ["ok"] * 2, result.json["problems"]


@pytest.mark.alone
def test_the_default_sweep_times_both_lanes(cli):
    result = cli("sweep", "ksr", "--shape=8:4096:4096", "--regime=chain", "--json", **as_arch(80))
    assert {cell["status"] for cell in result.json["cells"]} == {"ok"}, result.json["problems"]
    assert {"v1", "v2", "floor"} <= {cell["lane"] for cell in result.json["cells"]}
