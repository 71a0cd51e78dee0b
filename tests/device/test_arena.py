from itertools import pairwise

import torch
from hypothesis import given
from hypothesis import strategies as st

from mkbench.device.buffers import ALIGNMENT, Arena


@given(st.lists(st.lists(st.integers(1, 100_000), min_size=1, max_size=8), min_size=1, max_size=4))
def test_places_are_whole_aligned_apart_and_seldom_the_same(lanes):
    arena = Arena(torch.device("cpu"), 1 << 20, seed=0)
    for sizes in lanes:
        draws = [arena.scatter(sizes) for _ in range(10)]
        for places in draws:
            assert [*map(len, places)] == sizes
            spans = sorted((each.storage_offset(), len(each)) for each in places)
            assert all(start % ALIGNMENT == 0 for start, _ in spans)
            assert all(start + size <= after for (start, size), (after, _) in pairwise(spans))
        assert len({places[0].storage_offset() for places in draws}) > 5
