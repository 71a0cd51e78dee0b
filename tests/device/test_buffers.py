import pytest
import torch

from mkbench.device.buffers import GUARD_BYTES, Arena, InputBuffer, clone_with_gaps
from mkbench.device.cpu import CpuDevice

CPU = CpuDevice()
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


@pytest.mark.parametrize("guard_bytes", [0, GUARD_BYTES])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("offset", [0, 1, 3, 8, 1025])
def test_a_view_keeps_its_misalignment_wherever_it_goes(guard_bytes, dtype, offset):
    view = torch.arange(2000).to(dtype)[offset : offset + 40]
    buffer = InputBuffer(view, torch.device("cpu"), 2, guard_bytes)
    before = buffer.address(0)
    CPU.write(buffer.moved_to(*Arena(torch.device("cpu"), 1 << 16, 0).scatter([buffer.size])))
    clone = clone_with_gaps(view)
    addresses = before, buffer.address(0), buffer.tensor(1).data_ptr(), clone.data_ptr()
    assert {each % 64 for each in addresses} == {view.data_ptr() % 64}
    assert torch.equal(buffer.tensor(1), view) and torch.equal(clone, view)
    assert not CPU.any_differ(buffer.kept())


def test_copies_hold_two_contents_in_turn():
    buffer = InputBuffer(BASE, torch.device("cpu"), 4, GUARD_BYTES)
    buffer.hold(torch.stack([BASE, -BASE]).flatten(1).view(torch.uint8))
    buffer.restore()
    assert [int(buffer.tensor(copy)[0, 1]) for copy in range(4)] == [1, -1, 1, -1]
    assert not buffer.was_changed()
    buffer.tensor(3).neg_()
    assert buffer.was_changed() and not buffer.was_changed()
