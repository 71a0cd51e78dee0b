"""The peers' formats and references, against torch's CPU forms of the same operations."""

import pytest
import torch
from mkbench.kernels.w4a8 import fixtures, peers, reference

from mkbench import Unsupported
from mkbench.formats.nvfp4 import dequantise, with_positive_scales
from mkbench.peers import humming
from mkbench.spec.gpu import NOMINAL

H100 = NOMINAL["sm_90a"]


@pytest.fixture(params=[fixtures.random, fixtures.exact_sums, fixtures.single_products])
def inputs(request):
    torch.manual_seed(0)
    return request.param(5, 64, 640)


def fault(y, want):
    return reference.within_bound(dict(y=y), want, None)


def test_int4_weights_give_its_reference_in_torchs_own_kernel(inputs):
    levels, pairs = peers.requantised(inputs["codes"], inputs["scales"], inputs["alpha"])
    packed = torch._convert_weight_to_int4pack_for_cpu(levels.int(), 8)
    y = torch._weight_int4pack_mm_for_cpu(inputs["x"], packed, peers.GROUP, pairs)
    assert fault(y, peers.int4_product(**inputs)) is None
    assert fault(y.roll(1, 1), peers.int4_product(**inputs))


def test_the_fp8_call_gives_its_reference(inputs):
    _, call = peers.cublas_fp8(H100, **inputs, fast_accum=False)
    y = torch.empty(5, 64, dtype=torch.bfloat16)
    call.function(*peers.to_fp8(inputs["x"].float()), *call.args[2:4], y)
    assert fault(y, peers.fp8_product(**inputs)) is None
    assert fault(y.roll(1, 1), peers.fp8_product(**inputs))


@pytest.mark.parametrize(
    ("product", "most"),
    [(humming.product, 0.04), (peers.fp8_product, 0.04), (peers.int4_product, 0.2)],
)
def test_each_peer_computes_nearly_the_same_layer(product, most):
    torch.manual_seed(0)
    inputs = fixtures.random(8, 256, 1024)
    own, theirs = reference.product(**inputs)["y"], product(**inputs)["y"]
    assert (own - theirs).norm() / own.norm() < most


def test_moving_the_scales_signs_changes_no_weight(inputs):
    codes, scales = with_positive_scales(inputs["codes"], inputs["scales"])
    assert not scales.float().signbit().any()
    want = dequantise(inputs["codes"], inputs["scales"], torch.float32)
    assert torch.equal(dequantise(codes, scales, torch.float32), want)


@pytest.mark.parametrize("lane", [peers.int4, peers.cublas_fp8])
def test_a_ragged_n_is_unsupported(lane):
    with pytest.raises(Unsupported, match="n must be a multiple"):
        lane(H100, **fixtures.random(1, 127, 128))


def test_without_a_gpu_every_peer_says_why_it_did_not_run(cli):
    result = cli("sweep", "peers", "--shape", "8:64:256", "--device", "cpu", "--json")
    assert (result.code, result.json["verdict"]) == (0, "CPU ONLY")
    cells = {cell["lane"]: cell for cell in result.json["cells"]}
    assert cells["humming"]["status"] == "unsupported"
    assert cells["humming"]["detail"].startswith(("humming is not installed", "humming can plan"))
    assert {cells[lane]["status"] for lane in ("int4", "cublas", "cublas_fp8")} == {"not_run"}
    assert cells["cublas_fp8"]["launches"][0]["stack"] == 0
