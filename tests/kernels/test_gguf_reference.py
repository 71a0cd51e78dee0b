"""The definition of both GGUF families, and how sharp their check is."""

import pytest
import torch
from mkbench.kernels.gguf_gemm import fixtures, reference
from mkbench.kernels.gguf_moe import fixtures as routed_fixtures
from mkbench.kernels.gguf_moe import reference as routed_reference

from mkbench.formats.gguf_blocks import FORMATS, dequantise_by_package
from tests.support import write_sweep

EPILOGUES = ["none", "bias", "residual", "swiglu"]
NARROWED = """
import torch
from mkbench import Call, Out, extend
from mkbench.formats.gguf_blocks import dequantise

def narrowed(gpu, x, w, bias):
    def run(x, w, bias, y):
        torch.addmm(bias, x, w.float().T, out=y)
    y = Out("y", (len(x), len(w)), torch.float32)
    return [Call(run, args=(x, dequantise(w).half(), bias, y))]

FAMILY = extend("gguf_gemm", narrowed=narrowed)
"""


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
    inputs = fixtures.random(130, 257, 4096, format)
    weights, y = dequantise_by_package(inputs["w"]), staged(inputs)
    assert 0.01 < weights.square().mean().sqrt() < 0.04
    assert fault(y, inputs) is None
    assert fault(staged(inputs, dtype=torch.bfloat16), inputs)
    assert fault(y - inputs["x"][:, -1:] * weights[:, -1], inputs)  # one term of 4096
    # A tenth of the normalised squared error that llama.cpp accepts.
    assert fault(y + torch.randn_like(y) * (5e-5 * y.square().mean()).sqrt(), inputs)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("k", [256, fixtures.MAX_K])
def test_the_exact_sums_refuse_any_partial_sum_in_f16(format, k):
    inputs = fixtures.exact_sums(m=16, n=16, k=k, format=format, magnitude=3.0)
    want = reference.product(**inputs)
    assert reference.exactly(dict(y=staged(inputs, 2**-6)), want, inputs) is None
    x, w = (
        each.unflatten(1, (-1, 128)) for each in (inputs["x"], dequantise_by_package(inputs["w"]))
    )
    short = torch.einsum("msk,nsk->smn", x, w).half().float().sum(0)
    assert reference.exactly(dict(y=short), want, inputs)


def test_a_peer_s_f16_sums_may_be_subnormal():
    inputs = fixtures.single_products(m=512, n=256, k=256, format="IQ4_XS", magnitude=0.1)
    got, want = dict(y=staged(inputs).half()), reference.product(**inputs)
    assert reference.within_bound(got, want, inputs)
    assert reference.within_f16_bound(got, want, inputs) is None


def test_a_bias_drowns_small_activations_and_f16_operands_get_no_warning(cli, tmp_path):
    (tmp_path / "family.py").write_text(NARROWED)
    sweep = write_sweep(tmp_path, str(tmp_path), shapes=["9:33:256:Q8_0:bias"])
    result = cli("exact", sweep, "--device", "cpu", "--magnitudes", "--span", "1e-12:1e3", "--json")
    (found,) = [each for each in result.json["magnitudes"] if each["lane"] == "narrowed"]
    assert result.code == 0 and found["points"][0]["outcome"] == "activations drowned"
    assert [each["high"] for each in found["ranges"]] == [1e3]
    cells = cli("exact", sweep, "--device", "cpu", "--repeat", "2", "--json").json["cells"]
    assert [(cell["status"], cell.get("warnings")) for cell in cells] == [("ok", None)] * 2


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
        expert, x = (
            inputs["ids"][token, place],
            inputs["x"][(token, place) if x_per == "slot" else token],
        )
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
        (dict(magnitude=1e20, epilogue="swiglu"), "with swiglu"),
        (dict(top=513), "top must be"),
        (dict(experts=4097), "at most 4,096"),
        (dict(n=8192, k=4096), r"2\^32"),
    ],
)
def test_a_shape_beyond_the_limits_is_refused(shape, cause):
    valid = dict(m=8, n=64, k=256, epilogue="none", experts=512, top=10, magnitude=16)
    with pytest.raises(ValueError, match=cause):
        routed_fixtures.validate(**valid | shape)
