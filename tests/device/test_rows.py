import pytest

from mkbench.device.cpu import CpuDevice
from tests.device.drawn_rows import writes_and_checks


@pytest.mark.parametrize("seed", range(20))
def test_rows_are_written_and_nothing_else_and_one_other_bit_is_seen(seed):
    writes_and_checks(CpuDevice(), seed)
