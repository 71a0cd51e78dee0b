from importlib.util import find_spec

import pytest
import torch
from mkbench.kernels.w4a8.peers import to_fp8

from tests.support import write_sweep


@pytest.mark.parametrize("lane", ["int4", "cublas_fp8", "humming"])
@pytest.mark.alone
def test_a_peer_is_right_when_checked_and_when_timed(cli, tmp_path, lane):
    if lane == "humming" and not find_spec("humming"):
        pytest.skip("needs the `peers` extra")
    sweep = write_sweep(tmp_path, "w4a8", shapes=["1:144:640", "32:1024:8192"], lanes=[lane])
    result = cli("sweep", sweep, "--json")
    assert result.code == 0, result.json["problems"]
    assert all(cell["samples_us"] for cell in result.json["cells"])


@pytest.mark.parametrize(("m", "k"), [(1, 128), (32, 4096), (31, 16384)])
def test_the_fp8_quantiser_gives_torchs_bits(rig, m, k):
    case = rig.case(m=m, n=16, k=k)
    instance = rig.bind(case, rig.plan(case, "cublas_fp8"))
    instance.launch(instance.action())
    for name, want in zip(("x_fp8", "x_scale"), to_fp8(case.inputs["x"].float()), strict=True):
        assert torch.equal(
            instance.scratch[name].tensor().view(torch.uint8), want.view(torch.uint8)
        )
