import pytest
import torch

from mkbench.engine.masks import count_true, first_and_middle


@pytest.mark.parametrize("piece", [1, 7, 64])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_the_count_and_the_places_are_those_of_the_whole_mask_whatever_the_pieces(share, piece):
    seeded = torch.Generator().manual_seed(0)
    for size in range(60):
        mask = torch.rand(size, generator=seeded) < share
        places = mask.nonzero()[:, 0].tolist()
        want = sorted({places[0], places[len(places) // 2]}) if places else []
        assert first_and_middle(mask, piece) == want
        assert count_true(mask.expand(3, size), piece) == 3 * len(places)
