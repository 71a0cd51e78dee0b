import gguf
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mkbench.formats.gguf_blocks import FORMATS, dequantise, dequantise_by_package, format_of


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), shape=st.lists(st.integers(1, 9), min_size=1, max_size=3))
def test_any_bytes_give_the_bits_that_the_gguf_package_gives(name, seed, shape):
    size, generator = (*shape, FORMATS[name].block_bytes), torch.Generator().manual_seed(seed)
    blocks = torch.randint(0, 256, size, dtype=torch.uint8, generator=generator)
    ours, theirs = dequantise(blocks), dequantise_by_package(blocks)
    assert ours.shape == (*shape[:-1], shape[-1] * FORMATS[name].block)
    assert torch.equal(ours.isnan(), theirs.isnan())
    assert torch.equal(ours.nan_to_num().view(torch.int32), theirs.nan_to_num().view(torch.int32))


@pytest.mark.parametrize(
    ("name", "step"), [("Q8_0", 1 / 127), ("Q5_0", 1 / 16), ("Q4_0", 1 / 8), ("MXFP4", 1 / 4)]
)
def test_what_the_package_quantises_comes_back_within_a_step(name, step):
    values = np.random.default_rng(0).uniform(-1, 1, (5, 96)).astype(np.float32)
    blocks = torch.from_numpy(gguf.quantize(values, FORMATS[name].type)).view(5, 3, -1)
    assert np.abs(dequantise(blocks).numpy() - values).max() <= 1.01 * step


def test_a_block_s_size_tells_its_format():
    for each in FORMATS.values():
        assert format_of(torch.zeros(1, each.block_bytes, dtype=torch.uint8)) is each
    for stranger in (torch.zeros(1, 20, dtype=torch.uint8), torch.zeros(1, 34)):
        with pytest.raises(ValueError, match="no blocks of Q8_0"):
            format_of(stranger)
