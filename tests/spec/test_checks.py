import gc
import weakref

import pytest
import torch

from mkbench import close, once_per_input, same_bits

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("got", "want", "passes"),
    [
        (1.05, 1.0, True),
        (1.2, 1.0, False),
        (NAN, 1.0, False),
        (INF, 1.0, False),
        (1.0, NAN, False),
        (1.0, INF, False),
        (-INF, INF, False),
        (INF, INF, True),
        (NAN, NAN, True),
    ],
)
def test_close(got, want, passes):
    assert (close(torch.tensor([got]), torch.tensor([want]), rtol=0.1) is None) == passes


def test_imaginary_parts_and_the_low_bits_of_integers_count():
    assert close(torch.tensor([1 + 1j]), torch.tensor([1 - 1j]), atol=1) is not None
    assert close(torch.tensor([1 + 1j]), torch.tensor([1 + 1.5j]), atol=1) is None
    assert f"got {2**60 + 1}" in close(torch.tensor([2**60 + 1]), torch.tensor([2**60]))
    assert close(torch.tensor([-(2**63)]), torch.tensor([2**63 - 1]), atol=5) is not None


def test_a_failure_gives_the_count_the_first_the_worst_and_the_tiles():
    got = torch.zeros(4, 64)
    got[1, 3], got[2, 40] = 1, 5
    assert close(got, torch.zeros(4, 64), tile=(8, 16)) == (
        "2 of 256 elements are out of bounds: first at [1, 3] (got 1, want 0), "
        "worst at [2, 40] (got 5, want 0); in 8 x 16 tiles [0, 0], [0, 2]"
    )


@pytest.mark.parametrize("check", [close, same_bits])
def test_shapes_are_not_broadcast_and_scalars_work(check):
    assert "shape" in check(torch.zeros(3), torch.zeros(1, 3))
    assert check(torch.tensor(1.0), torch.tensor(1.0)) is None
    assert "1 of 1" in check(torch.tensor(1.0), torch.tensor(2.0))


def test_same_bits_rounds_the_reference_and_tells_the_zeros_apart():
    assert same_bits(torch.ones(1).bfloat16(), torch.tensor([1.001]).double()) is None
    assert same_bits(torch.tensor([1.0078125]).bfloat16(), torch.tensor([1.001])) is not None
    assert same_bits(torch.tensor([-0.0]), torch.tensor([0.0])) is not None


def test_a_repacking_lives_as_long_as_its_input():
    repack = once_per_input(lambda tensor, factor: tensor * factor)
    weights = torch.ones(2)
    packed = weakref.ref(repack(weights, 2))
    assert repack(weights, 2) is packed()
    assert repack(weights, 3).tolist() == [3, 3]
    del weights
    gc.collect()
    assert packed() is None
