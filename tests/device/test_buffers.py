import pytest
import torch

from mkbench.device.buffers import GUARD_BYTES, InputBuffer

BASE = torch.arange(24.0).view(4, 6)


@pytest.mark.parametrize(
    "source", [BASE, BASE.T, BASE[1:, 2:5], BASE[0].expand(3, 6), BASE[:0], BASE[1, 1], BASE > 3]
)
def test_every_copy_has_the_sources_values_and_strides(source):
    buffer = InputBuffer(source, torch.device("cpu"), 3, GUARD_BYTES)
    for copy in range(3):
        assert torch.equal(buffer.tensor(copy), source)
        assert buffer.tensor(copy).stride() == source.stride()
    assert len({buffer.address(turn) for turn in range(6)}) == 3


@pytest.mark.parametrize(("copy", "offset", "where"), [(0, -1, "before"), (1, 24, "past")])
def test_a_write_one_element_outside_is_seen_once(copy, offset, where):
    buffer = InputBuffer(BASE, torch.device("cpu"), 2, GUARD_BYTES)
    tensor = buffer.tensor(copy)
    outside = tensor.as_strided((1,), (1,), tensor.storage_offset() + offset)
    assert outside.isnan().all()
    outside.zero_()
    assert buffer.broken_guard().startswith(where)
    assert buffer.broken_guard() is None
