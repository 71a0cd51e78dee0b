from types import SimpleNamespace

import pytest

from mkbench.device.base import QueueError, Work
from mkbench.engine.timing.regimes import launches_for


@pytest.mark.parametrize(
    ("regime", "copies", "once_us", "launches"),
    [
        ("chain", 512, 5, 512),
        ("chain", 10, 5, 70),
        ("warm", 10, 5, 64),
        ("chain", 512, 50, 128),
        ("chain", 2, 1000, 7),
        ("chain", 2, 50_000, 2),
    ],
)
def test_a_chain_has_whole_rotations_unless_it_would_last_too_long(
    regime, copies, once_us, launches
):
    device = SimpleNamespace(kind="cuda", sample_us=lambda work: once_us)
    assert launches_for(device, regime, copies, Work(lambda: None, 1, cold=False)) == launches


def test_a_launch_of_too_many_kernels_to_queue_is_measured_as_a_graph():
    def sample_us(work):
        if work.run != "graph":
            raise QueueError
        return 1000

    device = SimpleNamespace(kind="cuda", sample_us=sample_us, batch=lambda actions: "graph")
    assert launches_for(device, "chain", 2, Work(lambda: None, 1, cold=False)) == 7
