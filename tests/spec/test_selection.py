"""The check that knows about ties, against a definition in plain Python."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mkbench import same_top_k

INF, NAN = math.inf, math.nan
VALUES = st.sampled_from([-INF, -1.0, -0.0, 0.0, 1.0, 1.0078125, INF, NAN, -NAN])


def rank(value):
    return (1, 0) if math.isnan(value) else (0, value)


def best(row, k):
    columns = sorted(range(len(row)), key=lambda column: rank(row[column]), reverse=True)
    return (columns + [-1] * k)[:k]


def is_right(got, row, k):
    taken, padding = got[: len(row)], got[len(row) :]
    if set(padding) - {-1} or len(set(taken) & set(range(len(row)))) != min(k, len(row)):
        return False
    return sorted(rank(row[column]) for column in taken) == sorted(map(rank, row))[-k:]


@settings(max_examples=400)
@given(st.data(), st.integers(1, 4), st.sampled_from([torch.float32, torch.bfloat16, torch.half]))
def test_it_passes_exactly_the_right_answers(data, k, dtype):
    scores = data.draw(st.lists(st.lists(VALUES, min_size=6, max_size=6), min_size=1, max_size=2))
    rows = [row[: data.draw(st.integers(0, 6))] for row in scores]
    want = [best(row, k) for row in rows]
    got = [
        data.draw(st.permutations(w[: len(r)])) + w[len(r) :]
        for w, r in zip(want, rows, strict=True)
    ]
    got[-1][data.draw(st.integers(0, k - 1))] = data.draw(st.integers(-2, 6))
    fault = same_top_k(
        torch.tensor(got, dtype=torch.int32),
        torch.tensor(want),
        torch.tensor(scores, dtype=dtype),
        lengths=torch.tensor([*map(len, rows)]),
    )
    assert (fault is None) == is_right(got[-1], rows[-1], k)


@pytest.mark.parametrize(
    ("got", "fault"),
    [
        ([[3, 1], [0, -1]], None),
        ([[1, 2], [0, 1]], "1 of 2 rows lack their padding: [1, 1] is 1, and must be -1"),
        ([[1, 4], [0, -1]], "out of range: [0, 1] is 4, and that row has 4 valid columns"),
        ([[1, -1], [1, -1]], "2 of 2 rows have an index out of range: [0, 1] is -1"),
        ([[2, 2], [0, -1]], "1 of 2 rows repeat an index: row 0 has 2 more than once"),
        ([[0, 1], [0, -1]], "at rank 2, row 0 has 1.0 (column 0), and the reference has 5.0"),
        ([[2, 3], [0, -1]], "at rank 1, row 0 has 5.0"),
        ([[1.0, 2.0], [0.0, -1.0]], "indices must be integers, not torch.float32"),
        ([1, 2], "the output's shape is (2,), and the reference's is (2, 2)"),
    ],
)
def test_a_failure_says_what_is_wrong_and_where(got, fault):
    scores, want = torch.tensor([[1.0, 7, 5, 5, 9]] * 2), torch.tensor([[1, 2], [0, -1]])
    found = same_top_k(torch.tensor(got), want, scores, lengths=torch.tensor([4, 1]))
    assert fault in found if fault else found is None


@pytest.mark.parametrize(
    "scores",
    [
        torch.tensor([2**60, 2**60 + 1]),
        torch.tensor([1, 1 + 2**-52], dtype=torch.float64),
        torch.tensor([0, 2**-149]),
    ],
)
def test_the_last_bit_counts(scores):
    assert same_top_k(torch.tensor([1]), torch.tensor([1]), scores) is None
    assert "other values" in same_top_k(torch.tensor([0]), torch.tensor([1]), scores)


def test_any_leading_axes_and_strides_work():
    scores = torch.randn(9, 3, 2, generator=torch.Generator().manual_seed(0)).permute(2, 1, 0)
    want = scores.topk(4).indices
    assert same_top_k(want.flip(-1), want, scores) is None
    assert "6 of 6 rows" in same_top_k(scores.topk(4, largest=False).indices, want, scores)
    with pytest.raises(ValueError, match="do not fit"):
        same_top_k(want, want, scores[0])
