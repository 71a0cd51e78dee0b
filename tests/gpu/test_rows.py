import torch

from mkbench.device.rows import Rows
from tests.device.drawn_rows import writes_and_checks


def test_rows_are_written_and_nothing_else_and_one_other_bit_is_seen(rig):
    for seed in range(20):
        writes_and_checks(rig.device, seed)


def test_a_row_may_be_longer_than_32_bits_can_count(rig):
    nbytes = (4 << 30) + 5
    memory = torch.zeros(nbytes + 1, dtype=torch.uint8, device="cuda")
    rows = [Rows(memory, 0, nbytes, 1, nbytes, 7)]
    rig.device.write(rows)
    assert (memory[:-1].min(), memory[:-1].max(), memory[-1]) == (7, 7, 0)
    assert not rig.device.any_differ(rows)
    memory[-2] = 6
    assert rig.device.any_differ(rows)
