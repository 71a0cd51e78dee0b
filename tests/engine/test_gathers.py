"""The floor for scattered rows, and the rotation of inputs of which a launch reads only a part."""

from types import SimpleNamespace

import pytest
import torch

from mkbench import Unsupported, gather_floor
from mkbench.engine.timing.regimes import copies_for
from mkbench.spec.gpu import NOMINAL

GATHER = gather_floor(lambda table, ids: (table, [ids]), prepared=("ids",))
GPU, MIB = NOMINAL["sm_90a"], 1 << 20


def test_it_reads_the_rows_of_a_view_where_they_lie():
    table, ids = torch.randint(2**20, (50, 40), dtype=torch.int32)[:, 8:20], torch.tensor([7, 0, 7])
    (launch,) = GATHER.steps(GPU, table=table, ids=ids)
    data, starts, sums, words = launch.args
    assert data is table and (starts.tolist(), words) == ([70, 0, 70], 9)
    want = GATHER.reference(table=table, ids=ids)
    assert want["sums"].shape == sums.shape and want["sums"].sum() == table[ids].sum()
    assert GATHER.check(GATHER.reference(table=table, ids=ids[:2]), want, {})


def test_rows_that_it_cannot_read_are_refused():
    with pytest.raises(Unsupported, match="whole words of 16 bytes"):
        GATHER.steps(GPU, table=torch.zeros(4, 6), ids=torch.tensor([1]))
    with pytest.raises(ValueError, match="outside an axis of 4"):
        GATHER.steps(GPU, table=torch.zeros(4, 8), ids=torch.tensor([-1]))
    with pytest.raises(ValueError, match="every axis"):
        GATHER.steps(GPU, table=torch.zeros(4, 2, 8), ids=torch.tensor([1]))


@pytest.mark.parametrize(
    ("cold", "read", "copies"),
    [
        (20, 20, 10),
        (20, 4, 50),
        (20, 0, 10),
        (1000, 4, 5),
        (9000, 4, 2),
        (6000, 6000, 2),
        (9000, 9000, 1),
    ],
)
def test_the_bytes_that_are_read_fill_l2_as_far_as_memory_allows(cold, read, copies):
    gpu = SimpleNamespace(l2_bytes=50 * MIB)
    device = SimpleNamespace(kind="cuda", gpu=gpu, memory_bytes=lambda: 80_000 * MIB)
    assert copies_for(device, cold * MIB, read * MIB, "chain") == copies
