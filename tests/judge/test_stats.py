import math
import random
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mkbench.engine.timing.rounds import balanced_orders
from mkbench.judge.stats import FASTER, LOOKS, SAME, SLOWER, UNDECIDED, compare, spread


def race(rng, ratio, rounds=20, noise=0.004):
    """Two lanes under a drift that they share, with outliers that they do not."""

    def sample(time):
        return time * math.exp(rng.gauss(0, noise)) * (3 if rng.random() < 0.01 else 1)

    drift = [1 + 0.2 * i / rounds for i in range(rounds)]
    return [sample(ratio * each) for each in drift], [sample(each) for each in drift]


@pytest.mark.parametrize(
    ("ratio", "word"), [(1.0, SAME), (1.01, SAME), (1.06, SLOWER), (0.94, FASTER)]
)
def test_drift_and_outliers_do_not_change_the_word(ratio, word):
    rng = random.Random(0)
    words = [compare(*race(rng, ratio), 0.03, 1).word for _ in range(300)]
    assert words.count(word) >= 290
    assert set(words) <= {word, UNDECIDED}


def test_noise_alone_is_called_a_difference_in_at_most_1_percent_of_sweeps():
    rng = random.Random(1)
    sweeps = [[compare(*race(rng, 1, noise=0.2), 0, 10) for _ in range(10)] for _ in range(300)]
    assert sum(any(each.word != UNDECIDED for each in sweep) for sweep in sweeps) <= 3


@pytest.mark.parametrize("comparisons", [1, 11, 1000])
@pytest.mark.parametrize("rounds", [9, 14, *LOOKS])
def test_the_interval_misses_no_more_often_than_its_share(rounds, comparisons):
    """By the exact distribution: ways[s] sets of the ranks 1 to `rounds` add up to s."""
    ways = [1] + [0] * (rounds * (rounds + 1) // 2)
    for rank in range(1, rounds + 1):
        ways = [each + (ways[s - rank] if s >= rank else 0) for s, each in enumerate(ways)]
    rng = random.Random(0)
    logs = [rng.random() for _ in range(rounds)]
    found = compare([*map(math.exp, logs)], [1] * rounds, 0.03, comparisons)
    allowed = 0.01 / comparisons / len(LOOKS)
    if found.low is None:
        assert 2 / 2**rounds > allowed
    else:
        means = [(a + b) / 2 for i, a in enumerate(logs) for b in logs[i:]]
        outside = sum(each < math.log(found.low) + 1e-12 for each in means)
        assert 2 * sum(ways[:outside]) / 2**rounds <= allowed


def test_too_few_rounds_decide_nothing():
    found = compare([9, 9], [1, 1], 0.03, 1)
    assert (found.word, found.high, found.doubt) == (UNDECIDED, None, "2 rounds are too few")


@given(st.lists(st.tuples(st.floats(1, 1.2), st.floats(1, 1.1)), min_size=1, max_size=40))
def test_swapping_the_lanes_mirrors_the_answer(pairs):
    a, b = zip(*pairs, strict=True)
    forward, backward = compare(a, b, 0.03, 1), compare(b, a, 0.03, 1)
    assert forward.ratio * backward.ratio == pytest.approx(1)
    assert backward.word == {FASTER: SLOWER, SLOWER: FASTER}.get(forward.word, forward.word)


def test_spread():
    assert spread([8, 9, 10, 11, 1000]) == pytest.approx(0.2)


@given(st.integers(1, 12), st.integers(0, 99))
def test_over_each_two_rounds_every_cell_has_the_same_mean_position(cells, seed):
    first, second = islice(balanced_orders(range(cells), seed), 2)
    assert {first.index(cell) + second.index(cell) for cell in range(cells)} == {cells - 1}
