import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mkbench.formats.nvfp4 import dequantise, encode_e2m1, pack_codes, quantise

VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def test_the_low_nibble_comes_first():
    codes = pack_codes(torch.arange(16).unsqueeze(0))
    assert codes[0, :2].tolist() == [0x10, 0x32]
    scale = torch.tensor([[2.0]]).to(torch.float8_e4m3fn)
    wanted = [2 * sign * value for sign in (1, -1) for value in VALUES]
    assert dequantise(codes, scale, torch.float64).tolist() == [wanted]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
def test_every_code_times_every_finite_scale_is_exact(dtype):
    codes = np.arange(16, dtype=np.uint8)
    bits = np.array([each for each in range(256) if each % 128 != 127], dtype=np.uint8)[:, None]
    wanted = codes.view(ml_dtypes.float4_e2m1fn).astype(float)
    wanted = wanted * bits.view(ml_dtypes.float8_e4m3fn).astype(float)
    packed = pack_codes(torch.from_numpy(codes).repeat(len(bits), 1))
    got = dequantise(packed, torch.from_numpy(bits).view(torch.float8_e4m3fn), dtype)
    assert got.double().numpy().tobytes() == wanted.tobytes()


def test_every_code_and_positive_scale_survives_quantising():
    scales = torch.arange(1, 127, dtype=torch.uint8).view(torch.float8_e4m3fn)[:, None]
    codes = pack_codes(torch.arange(16).repeat(len(scales), 1))
    values = dequantise(codes, scales, torch.float32)
    again = quantise(values, alpha=1.0)
    assert torch.equal(again.scales.view(torch.uint8), scales.view(torch.uint8))
    assert torch.equal(dequantise(again.codes, again.scales, torch.float32), values)


def test_encoding_rounds_as_ml_dtypes_does():
    values = np.delete(np.arange(-512, 513, dtype=np.float32) / 64, 512)
    wanted = values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    assert encode_e2m1(torch.from_numpy(values)).tolist() == wanted.tolist()


def test_ties_go_to_the_even_code_and_large_values_saturate():
    ties = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0, 100.0])
    assert encode_e2m1(ties).tolist() == [0, 2, 2, 4, 4, 6, 6, 7]
    assert encode_e2m1(-ties).tolist() == [8, 10, 10, 12, 12, 14, 14, 15]


@given(st.floats(-7, 7, width=32))
def test_the_code_is_a_nearest_one(value):
    code = int(encode_e2m1(torch.tensor(value)))
    assert abs(abs(value) - VALUES[code % 8]) == min(abs(abs(value) - each) for each in VALUES)


@given(st.integers(0, 1000), st.integers(-60, 60))
def test_quantising_stays_within_a_step_and_is_a_fixed_point(seed, power):
    torch.manual_seed(seed)
    weights = torch.randn(4, 64) * 2.0**power
    codes, scales, alpha = quantise(weights)
    restored = dequantise(codes, scales, torch.float32) * alpha
    steps = scales.float().repeat_interleave(16, dim=1) * alpha
    assert ((restored - weights).abs() <= steps * 1.001).all()  # half the gap from 4 to 6
    assert scales.float().max() == 448
    assert torch.equal(quantise(restored).codes, codes)


def test_zeros_give_zeros_and_nan_is_refused():
    codes, scales, _ = quantise(torch.zeros(2, 32))
    assert not dequantise(codes, scales, torch.float32).any()
    with pytest.raises(ValueError, match="alpha must be positive"):
        quantise(torch.ones(1, 16), alpha=0.0)
    with pytest.raises(ValueError, match="NaN"):
        quantise(torch.full((1, 16), float("nan")))
