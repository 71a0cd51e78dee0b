"""The definition of both GGUF families, and how sharp their check is."""

import pytest
import torch

from kernels.gguf_gemm import fixtures, reference
from kernels.gguf_moe import fixtures as routed_fixtures
from kernels.gguf_moe import reference as routed_reference
from mkbench.formats.gguf_blocks import FORMATS, dequantise_by_package
from tests.support import write_sweep

EPILOGUES = ["none", "bias", "residual", "swiglu"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def fault(y, inputs):
    return reference.within_bound(dict(y=y), reference.product(**inputs), inputs)


def staged(inputs, scale=1.0, dtype=torch.float16):
    def narrowed(values):
        return values.to(dtype).float()

    return narrowed(inputs["x"] * scale) @ narrowed(dequantise_by_package(inputs["w"])).T / scale


@pytest.mark.parametrize("format", FORMATS)
def test_the_check_passes_f16_staging_and_no_less(format):
    inputs = fixtures.random(64, 48, 4096, format)
    weights, y = dequantise_by_package(inputs["w"]), staged(inputs)
    assert 0.01 < weights.square().mean().sqrt() < 0.04
    assert fault(y, inputs) is None
    assert format == "Q5_K" or fault(staged(inputs, dtype=torch.bfloat16), inputs)
    assert fault(y - inputs["x"][:, -1:] * weights[:, -1], inputs)  # one term of 4096
    # A tenth of the normalised squared error that llama.cpp accepts.
    assert fault(y + torch.randn_like(y) * (5e-5 * y.square().mean()).sqrt(), inputs)


@pytest.mark.parametrize(
    ("magnitude", "scale", "right"),
    [(65504, 1, True), (91000, 1, False), (4e6, 2**-6, True), (1e-4, 2**-6, False)],
)
def test_a_fixed_scale_has_a_window(magnitude, scale, right):
    inputs = fixtures.random(9, 33, 256, magnitude=magnitude)
    assert inputs["x"].abs().max() == pytest.approx(magnitude, rel=1e-7)
    assert (fault(staged(inputs, scale), inputs) is None) == right


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("x_per", ["token", "slot"])
def test_each_slot_is_its_token_times_its_expert(epilogue, x_per):
    shape = dict(m=6, n=5, k=64, format="Q5_0", experts=4, top=2, epilogue=epilogue, x_per=x_per)
    inputs = routed_fixtures.random(**shape)
    inputs["ids"][0] = torch.tensor([-1, 4])
    y = routed_reference.product(**inputs)["y"]
    assert not y[0].any()
    for token, place in torch.cartesian_prod(torch.arange(1, 6), torch.arange(2)).tolist():
        expert, x = inputs["ids"][token, place], inputs["x"][token, place * (x_per == "slot")]
        want = dequantise_by_package(inputs["w"][expert]) @ x
        if epilogue == "swiglu":
            want = want / (1 + (-want).exp()) * (dequantise_by_package(inputs["up"][expert]) @ x)
        elif epilogue != "none":
            want += inputs[epilogue][expert if epilogue == "bias" else (token, place)]
        assert torch.allclose(y[token, place].float(), want, atol=1e-5)


def test_the_routings_are_even_skewed_and_all_on_one():
    def counts(routing):
        ids = routed_fixtures.expert_ids(512, 512, 10, routing)
        assert routing == "one" or all(len(row.unique()) == 10 for row in ids)
        return ids.flatten().bincount(minlength=512)

    assert counts("even").max() < 30
    assert counts("skewed").max() > 300 and 10 < (counts("skewed") == 0).sum() < 100
    assert counts("one").max() == 5120


@pytest.mark.parametrize(
    ("family", "more"), [("gguf_gemm", {}), ("gguf_moe", dict(experts=5, top=2, x_per="slot"))]
)
def test_the_torch_lane_is_right_and_a_broken_block_is_unsupported(cli, tmp_path, family, more):
    shape = dict(m=9, n=7, k=640, format=["Q5_0", "IQ4_XS"], epilogue=EPILOGUES, **more)
    sweep = write_sweep(tmp_path, family, shapes=[shape], served="torch")
    result = cli("exact", sweep, "--device", "cpu", "--repeat", "2", "--json")
    found = {
        (cell["shape"]["format"], cell["status"], cell["detail"]) for cell in result.json["cells"]
    }
    assert found == {
        ("Q5_0", "ok", None),
        ("IQ4_XS", "unsupported", "IQ4_XS needs k to be a multiple of 256, not 640"),
    }


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (dict(m=0), "positive"),
        (dict(k=65568), "at most 65,536"),
        (dict(magnitude=0), "magnitude"),
        (dict(top=513), "top must be"),
        (dict(experts=4097), "at most 4,096"),
        (dict(n=8192, k=4096), r"2\^32"),
    ],
)
def test_a_shape_beyond_the_limits_is_refused(shape, cause):
    with pytest.raises(ValueError, match=cause):
        routed_fixtures.validate(**dict(m=8, n=64, k=256) | shape)
