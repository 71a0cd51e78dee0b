import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mkbench.formats.blocked import from_blocked, to_blocked

SIZES = st.tuples(st.integers(1, 3), st.integers(1, 300), st.integers(1, 13))


@given(SIZES)
def test_each_scale_is_where_cublas_looks_and_the_rest_is_padding(sizes):
    _, rows, groups = sizes
    scales = torch.randint(0, 255, sizes, dtype=torch.uint8)
    bands, columns = -(-rows // 128), -(-groups // 4)
    batch, i, j = torch.meshgrid(*map(torch.arange, sizes), indexing="ij")
    atom = (batch * bands + i // 128) * columns + j // 4
    wanted = torch.full((len(scales) * bands * columns * 512,), 255, dtype=torch.uint8)
    wanted[atom * 512 + i % 32 * 16 + i % 128 // 32 * 4 + j % 4] = scales

    blocked = to_blocked(scales.view(torch.float8_e4m3fn), padding_bits=255)
    assert blocked.is_contiguous() and blocked.dtype == torch.float8_e4m3fn
    assert torch.equal(blocked.view(torch.uint8).flatten(), wanted)
    assert torch.equal(from_blocked(blocked, rows, groups).view(torch.uint8), scales)


def test_other_types_and_sizes_are_refused():
    with pytest.raises(ValueError, match="one byte each"):
        to_blocked(torch.zeros(4, 4))
    with pytest.raises(ValueError, match=r"129 x 4 scales are \[2, 1, 32, 4, 4\]"):
        from_blocked(to_blocked(torch.zeros(128, 4, dtype=torch.uint8)), 129, 4)
