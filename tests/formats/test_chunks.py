"""Reads chunks back the way nvfp4.cuh does, one integer instruction at a time."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mkbench.formats.chunks import pack_chunks, unpack_chunks
from mkbench.formats.nvfp4 import dequantise
from mkbench.formats.products import finite_scales


def rotate_right(word, bits):
    return (word >> bits | word << (32 - bits)) & 0xFFFFFFFF


def bf16_pair(word):
    halves = torch.stack([word << 16 & 0xFFFF0000, word & 0xFFFF0000], dim=-1)
    return halves.to(torch.uint32).view(torch.float32).double()


def expand(chunks):
    words = chunks.view(torch.int32).long() & 0xFFFFFFFF
    strips, blocks, _ = words.shape
    codes = words[..., :256].reshape(strips, blocks, 2, 8, 4, 4)  # h, g, t, word
    stored = words[..., 256:].reshape(strips, blocks, 8, 4)
    pairs = [
        codes << 6 & 0x81C081C0,
        codes << 2 & 0x81C081C0,
        rotate_right(codes, 4) & 0x81C081C0,
        (codes & 0x81808180) | (codes >> 8 & 0x00400040),
    ]
    values = bf16_pair(torch.stack(pairs, dim=-1)).reshape(strips, blocks, 2, 8, 4, 2, 16)
    scales = torch.stack([stored, rotate_right(stored, 8)], dim=2) & 0x0FF00FF0 | 0x70007000
    weights = values * bf16_pair(scales).unsqueeze(-1) * 128
    return weights.permute(0, 3, 2, 1, 5, 4, 6).reshape(strips * 16, blocks * 128)


@pytest.mark.parametrize(("n", "k"), [(1, 128), (16, 256), (17, 384), (129, 640)])
def test_chunks_expand_to_the_weights_and_pad_with_zeros(n, k):
    torch.manual_seed(n)
    codes = torch.randint(0, 256, (n, k // 2), dtype=torch.uint8)
    scales = torch.randint(0, 0x7F, (n, k // 16), dtype=torch.uint8).view(torch.float8_e4m3fn)
    expanded = expand(pack_chunks(codes, scales))
    assert torch.equal(expanded[:n], dequantise(codes, scales, torch.float64))
    assert not expanded[n:].any()


def test_every_code_times_every_finite_scale_of_either_sign():
    finite = torch.tensor([bits for bits in range(256) if bits & 0x7F != 0x7F], dtype=torch.uint8)
    scales = finite.view(torch.float8_e4m3fn).unsqueeze(1).expand(-1, 8)
    all_codes = torch.tensor([low | (low + 1) << 4 for low in range(0, 16, 2)], dtype=torch.uint8)
    codes = all_codes.repeat(len(finite), 8)
    expanded = expand(pack_chunks(codes, scales))[: len(finite)]
    assert torch.equal(expanded, dequantise(codes, scales, torch.float64))


def test_a_nan_scale_is_refused():
    scales = torch.full((1, 8), 0x7F, dtype=torch.uint8).view(torch.float8_e4m3fn)
    with pytest.raises(ValueError, match="NaN"):
        pack_chunks(torch.zeros(1, 64, dtype=torch.uint8), scales)


@given(st.integers(1, 40), st.integers(1, 3), st.integers(0, 1000))
def test_unpacking_gives_the_values_back_and_packs_to_the_same_bits(n, blocks, seed):
    torch.manual_seed(seed)
    codes = torch.randint(0, 256, (n, 64 * blocks), dtype=torch.uint8)
    scales = finite_scales(torch.randint(0, 256, (n, 8 * blocks)))
    back = unpack_chunks(packed := pack_chunks(codes, scales), n)
    assert torch.equal(dequantise(*back, torch.float32), dequantise(codes, scales, torch.float32))
    assert torch.equal(pack_chunks(*back), packed)
