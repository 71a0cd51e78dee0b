"""ops.Linear and ops.Experts on the CPU. tests/gpu/test_ops.py holds the GPU to these."""

import copy
import io

import gguf
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.gguf_gemm import fixtures as gguf_fixtures
from mkbench.kernels.w4a8 import reference as w4a8_reference
from torch.nn.functional import pad, silu

from mkbench import BadInput, ops, within
from mkbench.formats import gguf_blocks, nvfp4


def layer_of(kind, seed=0, n=24, k=256):
    torch.manual_seed(seed)
    if kind == "NVFP4":
        return ops.Linear.from_float(torch.randn(n, k), torch.randn(n))
    return ops.Linear.from_gguf(gguf_fixtures.blocks((n,), k, kind), torch.randn(n))


kinds = pytest.mark.parametrize("kind", ["NVFP4", "Q8_0", "IQ2_S"])


@given(st.lists(st.integers(0, 7), max_size=3), st.integers(1, 40), st.integers(1, 300))
def test_any_sizes_give_the_familys_product(leading, n, k):
    weight, x = torch.randn(n, k), torch.randn(*leading, k).bfloat16()
    y = ops.Linear.from_float(weight)(x)
    padding = (0, -k % 128)
    rows, weights = pad(x.reshape(-1, k), padding), nvfp4.quantise(pad(weight, padding))
    want = w4a8_reference.product(rows, *weights)
    assert (y.shape, y.dtype) == ((*leading, n), torch.bfloat16)
    assert within(y.view(-1, n), want["y"], want["bound"]) is None


@kinds
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_it_keeps_the_type_of_x_and_adds_its_bias(kind, dtype):
    layer, x = layer_of(kind), torch.randn(5, 256).to(dtype)
    want = x.double() @ layer.weight.double().T + layer.bias
    y = layer(x)
    assert y.dtype == dtype and (y - want).norm() < 0.04 * (want - layer.bias).norm()


@kinds
def test_strides_and_autocast_change_nothing(kind):
    layer, x = layer_of(kind), torch.randn(256, 3, 2).permute(2, 1, 0)
    with torch.autocast("cpu", torch.float16):
        y = layer(x)
    assert torch.equal(y, layer(x.contiguous()))


def test_an_infinity_makes_its_own_row_nan():
    x = torch.ones(3, 256)
    x[1, 7] = torch.inf
    assert layer_of("NVFP4")(x).isnan().sum(1).tolist() == [0, 24, 0]


@kinds
def test_a_saved_layer_loads_into_another_and_survives_copies_and_casts(kind):
    layer, other, x = layer_of(kind), layer_of(kind, seed=1), torch.randn(2, 256)
    assert not torch.equal(other(x), y := layer(x))
    address = other.chunks.data_ptr()
    other.load_state_dict(safetensors.torch.load(safetensors.torch.save(layer.state_dict())))
    torch.save(layer, pickled := io.BytesIO())
    unpickled = torch.load(io.BytesIO(pickled.getvalue()), weights_only=False)
    for each in (other, unpickled, copy.deepcopy(layer).double().float()):
        assert torch.equal(each(x), y)
    assert other.chunks.data_ptr() == address
    assert all(each.is_meta for each in layer.to("meta").state_dict().values())


def test_a_state_dict_is_a_modelopt_checkpoint_with_these_keys():
    weight = torch.randn(5, 40)
    stored = ops.Linear.from_float(weight).state_dict()
    codes, scales, alpha = nvfp4.quantise(pad(weight, (0, 8)))
    assert [*stored] == ["weight", "weight_scale", "weight_scale_2"]
    assert torch.equal(stored["weight"], codes) and stored["weight_scale_2"].item() == alpha
    assert torch.equal(stored["weight_scale"].float(), scales.float())


def test_a_layer_on_the_meta_device_is_filled_by_assigning():
    layer, empty, x = layer_of("NVFP4"), ops.Linear(256, 24, device="meta"), torch.randn(2, 256)
    with pytest.raises(RuntimeError, match="assign=True"), pytest.warns(UserWarning):
        empty.load_state_dict(layer.state_dict())
    empty.load_state_dict(layer.state_dict(), assign=True)
    assert torch.equal(empty(x), layer(x))


def test_a_state_dict_that_does_not_fit_is_refused_and_changes_nothing():
    layer, x = ops.Linear.from_float(torch.randn(24, 256)), torch.randn(2, 256)
    y, own = layer(x), layer.state_dict()
    for stored, cause in (
        (torch.nn.Linear(256, 24, bias=False).state_dict(), r"uint8 \[24, 128\], not float32"),
        (own | dict(weight_scale_2=torch.tensor(0.0)), "positive and finite"),
        (dict(weight=own["weight"]), "no weight_scale"),
        (own | dict(bias=torch.zeros(24)), "Unexpected key"),
    ):
        with pytest.raises(RuntimeError, match=cause):
            layer.load_state_dict(stored)
        assert torch.equal(layer(x), y)


def test_both_kinds_of_checkpoint_give_the_same_layer():
    codes, scales, _ = nvfp4.quantise(torch.randn(24, 48))
    bias, x = torch.randn(24), torch.randn(3, 48)
    both = {"mlp.up.weight_scale": scales, "mlp.up.bias": bias}
    modelopt = {"mlp.up.weight": codes, "mlp.up.weight_scale_2": torch.tensor(0.25)}
    other = {"mlp.up.weight_packed": codes, "mlp.up.weight_global_scale": torch.tensor([4.0])}
    want = ops.Linear.from_nvfp4(codes, scales, 0.25, bias)
    assert torch.equal(want.weight, nvfp4.dequantise(codes, scales, torch.float32) / 4)
    for tensors in (modelopt, other):
        assert torch.equal(ops.Linear.from_checkpoint(both | tensors, "mlp.up")(x), want(x))


def test_a_tensor_of_the_gguf_packages_reader_keeps_its_values(tmp_path):
    writer, q8 = gguf.GGUFWriter(tmp_path / "m.gguf", "llama"), gguf.GGMLQuantizationType.Q8_0
    stored = gguf.quantize(torch.randn(20, 96).numpy(), q8)
    writer.add_tensor("w", stored, raw_dtype=q8)
    writer.add_tensor("norm", torch.ones(4, 4).numpy())
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    weights, floats = gguf.GGUFReader(tmp_path / "m.gguf").tensors
    for layer in (ops.Linear.from_gguf(weights), ops.Linear.from_gguf(stored, type="q8_0")):
        assert torch.equal(layer.weight, torch.from_numpy(gguf.dequantize(stored, q8)))
    with pytest.raises(BadInput, match=r"'F32'.*from_float"):
        ops.Linear.from_gguf(floats)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda: layer_of("NVFP4")(torch.ones(2, 255)),
            r"floats \[..., 256\], not float32 \[2, 255",
        ),
        (lambda: layer_of("Q8_0")(torch.ones(2, 256).int()), "not int32"),
        (
            lambda: layer_of("NVFP4")(torch.ones(256, device="meta")),
            "x is on meta and chunks on cpu",
        ),
        (lambda: ops.Linear.from_float(torch.ones(8)), r"floats \[n, k\]"),
        (lambda: ops.Linear.from_float(torch.ones(2, 8) * torch.inf), "NaN or infinity"),
        (
            lambda: ops.Linear.from_float(torch.ones(2, 8), torch.ones(8)),
            r"bias must be floats \[2",
        ),
        (lambda: ops.Linear(1 << 16, 1 << 15), r"2\^30 weights"),
        (lambda: ops.Linear.from_nvfp4(torch.ones(2, 8).byte(), torch.ones(2, 1)), "float8_e4m3fn"),
        (lambda: ops.Linear.from_checkpoint({}, "a"), "no a.weight"),
        (lambda: ops.Linear.from_gguf(torch.ones(2, 68).byte()), "with `type`"),
        (
            lambda: ops.Linear.from_gguf(gguf_fixtures.blocks((1,), 1 << 17, "Q8_0")),
            "at most 65,536",
        ),
    ],
)
def test_what_it_cannot_take_gets_a_plain_error(call, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        call()
    assert isinstance(caught.value, ValueError)


@kinds
def test_it_compiles_whole_for_any_number_of_rows_and_has_no_backward_pass(kind):
    layer = layer_of(kind)
    compiled = torch.compile(
        lambda x: layer(x * 2), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for rows in (2, 50):
        x = torch.randn(rows, 3, 256, requires_grad=True)
        y = compiled(x)
        assert torch.equal(y, layer(x * 2))
    for each in (y, layer(x)):
        with pytest.raises(RuntimeError, match="no backward pass"):
            each.sum().backward()


@pytest.mark.parametrize("leading", [(), (5,), (2, 3), (0,)])
@pytest.mark.parametrize("for_each_slot", [False, True])
def test_experts_multiply_each_slot_by_its_own_weights(leading, for_each_slot):
    gate, up = (gguf_fixtures.blocks((4, 10), 256, "Q5_K") for _ in range(2))
    experts = ops.Experts.from_gguf(torch.zeros_like(gate), up=torch.zeros_like(up))
    experts.load_state_dict(ops.Experts.from_gguf(gate, up=up).state_dict())
    ids = torch.randint(-1, 5, (*leading, 3)) * torch.randint(0, 2, (*leading, 3)).mul(2**32).add(1)
    x = torch.randn(*leading, *[3] * for_each_slot, 256)
    rows, own = x if for_each_slot else x.unsqueeze(-2), ids.clamp(0, 3)
    first, second = ((gguf_blocks.dequantise(w)[own] @ rows[..., None])[..., 0] for w in (gate, up))
    want = (silu(first) * second).where((own == ids)[..., None], 0)
    torch.testing.assert_close(experts(x, ids), want)


def test_experts_refuse_ids_of_other_tokens():
    experts = ops.Experts.from_gguf(gguf_fixtures.blocks((4, 10), 32, "Q8_0"), torch.ones(4, 10))
    with pytest.raises(BadInput, match=r"int64 \[3, 2\] and float32 \[4, 32\]"):
        experts(torch.ones(4, 32), torch.ones(3, 2).long())
    assert experts(torch.zeros(1, 32), torch.tensor([[0, 4]])).sum(2).tolist() == [[10, 0]]


@given(st.sampled_from([*gguf_blocks.FORMATS.values()]), st.integers(1, 35), st.integers(1, 6))
def test_any_gguf_blocks_come_back_from_their_chunks(format, n, count):
    blocks = torch.randint(0, 256, (2, n, count, format.block_bytes), dtype=torch.uint8)
    stored = ops.Experts.from_gguf(blocks, up=blocks.flip(0)).state_dict()
    assert torch.equal(stored["weight"], blocks) and torch.equal(stored["up"], blocks.flip(0))
