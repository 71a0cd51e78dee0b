"""The sampling loop and its stopping rule, with scripted rounds."""

import itertools
from collections import Counter

import pytest

from mkbench.device.cpu import CpuDevice
from mkbench.engine.timing.rounds import Stop, sample_rounds
from mkbench.judge.health import THERMAL, Reading

CALM = Reading(sm_mhz=1980, memory_mhz=2619, other_processes=0)
HOT = Reading(sm_mhz=1980, memory_mhz=2619, other_processes=0, throttles=(THERMAL,))


@pytest.fixture
def race(monkeypatch):
    """Race a, b and c. Each sample is the number of the attempt that took it."""
    monkeypatch.setattr("mkbench.engine.timing.rounds.PAUSE_S", 0)

    def race(stop, readings=(), then=CALM, seed=0):
        device, orders = CpuDevice(), []
        device.health = itertools.chain(readings, itertools.repeat(then)).__next__

        def take(order):
            orders.append(order)
            return dict.fromkeys(order, len(orders))

        return *sample_rounds(device, "abc", take, stop, seed), orders

    return race


@pytest.mark.parametrize(
    ("stop", "card", "rounds"),
    [
        (Stop(most=9, least=3), CALM, 9),
        (Stop(most=9, least=4, seconds=-1), CALM, 4),
        (Stop(most=9, least=3, seconds=-1), CALM, 4),
        (Stop(most=9, least=3), HOT, 4),
        (Stop(most=3, least=6, seconds=-1), CALM, 3),
        (Stop(9, 8, is_clear=lambda n, samples: n == len(samples["a"]) == 5), CALM, 5),
    ],
    ids=["most", "late", "late and odd", "disturbed", "most before least", "clear"],
)
def test_when_the_rounds_stop(race, stop, card, rounds):
    samples, watched, _ = race(stop, then=card)
    assert [len(samples[each]) for each in "abc"] == [rounds] * 3
    assert bool(watched.disturbed) == (card == HOT)


def test_a_disturbed_round_is_taken_again_in_the_same_order(race):
    samples, watched, orders = race(Stop(3, 3), [CALM, CALM, HOT])
    assert samples == dict.fromkeys("abc", [1, 3, 4])  # noqa: RUF024
    assert orders[1] == orders[2] and watched.health().repeated_rounds == 1


def test_each_order_is_followed_by_its_reverse_and_the_seed_decides_them(race):
    orders = race(Stop(40, 40))[2]
    assert orders[1::2] == [each[::-1] for each in orders[::2]]
    assert len(Counter(map(tuple, orders))) == 6
    assert orders == race(Stop(40, 40))[2] != race(Stop(40, 40), seed=1)[2]
