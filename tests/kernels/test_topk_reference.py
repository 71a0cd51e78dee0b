"""The reference and the inputs of topk, since every verdict on a lane rests on them."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.topk import inputs, reference
from mkbench.kernels.topk.inputs import DTYPES, validate
from mkbench.kernels.topk.scores import KINDS, scores_of

K, N = 512, 16385
VALUES = st.sampled_from([-math.inf, -1.0, -0.0, 0.0, 2.0, math.inf, math.nan, -math.nan])


def drawn(make=inputs.random, **shape):
    torch.manual_seed(0)
    made = make(**dict(rows=2, n=N, k=K) | shape)
    return made, reference.top_k(**{k: v for k, v in made.items() if k != "hint"})


def scores(kind, dtype):
    return drawn(scores=kind, dtype=dtype)[0]["logits"]


@given(
    st.lists(st.integers(-(2**31), 2**31 - 1) | st.integers(-5, 50), min_size=1),
    st.integers(1, 4),
    st.sampled_from([1, 4]),
)
def test_valid_columns_follow_their_definition(seq_lens, next_n, ratio):
    want = [
        min(max((length - next_n + j + 1) // ratio, 0), 10)
        for length in seq_lens
        for j in range(next_n)
    ]
    got = reference.valid_columns(torch.tensor(seq_lens, dtype=torch.int32), next_n, ratio, 10)
    assert got.tolist() == want


@given(
    st.lists(VALUES, min_size=1, max_size=12),
    st.integers(0, 12),
    st.integers(1, 6),
    st.sampled_from([*DTYPES.values()]),
)
def test_winners_follow_their_definition(row, length, k, dtype):
    n = min(length, len(row))
    ranked = sorted(range(n), key=lambda c: (0, 0) if math.isnan(row[c]) else (1, -row[c]))
    want = ranked[:k] if n > k else [*range(n), *[-1] * (k - n)]
    got = reference.winners(torch.tensor([row], dtype=dtype), torch.tensor([n]), k)
    assert got.tolist() == [want]


def test_a_short_row_must_be_in_order():
    made, want = drawn(n=K)
    assert reference.check(want, want, made) is None
    assert "in order" in reference.check(dict(indices=want["indices"].flip(1)), want, made)


@pytest.mark.parametrize("overlap", [0, 0.45, 0.75, 1])
def test_a_hint_has_the_overlap_asked_for(overlap):
    made, want = drawn(scores="heavy", overlap=overlap, width=2 * N)
    for hint, right in zip(made["hint"].tolist(), want["indices"].tolist(), strict=True):
        assert len(set(hint) & set(range(N))) == K
        assert len(set(hint) & set(right)) == round(overlap * K)


def test_n_is_the_length_of_a_requests_last_row_and_what_lies_beyond_would_win():
    made, want = drawn(rows=12, n=4000, width=5000, next_n=6, compress_ratio=4)
    assert want["lengths"][5::6].tolist() == [4000, 4000] and want["lengths"][0] < 4000
    for row, length in zip(made["logits"], want["lengths"], strict=True):
        assert not (row[length:] <= row[:length].max()).any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_kind_of_scores_is_hard_in_its_own_way_in_every_type(dtype):
    made = {kind: scores(kind, dtype) for kind in KINDS}
    cut = {kind: each.topk(K).values[:, -1:] for kind, each in made.items()}
    limits = torch.finfo(DTYPES[dtype])
    assert {k for k, each in made.items() if not each.isfinite().all()} == {
        "infinite",
        "masked",
        "nan",
    }
    assert made["heavy"].max() > 50 * made["heavy"].median()
    assert 1 <= made["narrow"].min() < made["narrow"].max() < 1.25
    assert ((made["tied"] == cut["tied"]).sum(1) > 10_000).all() and made["tied"].max() > 1
    assert (made["equal"] == cut["equal"]).all()
    zeros = made["sparse"][made["sparse"] == 0]
    assert not cut["sparse"].any() and 0 < zeros.signbit().sum() < len(zeros) < 2 * N
    assert made["infinite"].isposinf().any() and made["infinite"].isneginf().any()
    assert cut["masked"].isneginf().all() and made["masked"].isfinite().any()
    assert (made["extreme"].max() - made["extreme"].min()).isinf()
    assert (cut["tiny"] > 0).all() and (cut["tiny"] < limits.smallest_normal).all()
    assert (made["ascending"].diff() >= 0).all() and (made["descending"].diff() <= 0).all()
    assert made["periodic"][0, ::32].min() > made["periodic"][0, 1::32].max()
    patchy = made["patchy"][0].float()
    assert 0.4 < torch.stack([patchy[1:], patchy[:-1]]).corrcoef()[0, 1] < 0.6
    bits = made["nan"].view(torch.int32 if dtype == "fp32" else torch.int16)[made["nan"].isnan()]
    assert bits.min() < 0 < bits.max()


@pytest.mark.parametrize(
    ("fixture", "lengths"),
    [
        ("rows of about k", [K + 1, K, K - 1]),
        ("short rows", [K // 3, 1, 0]),
        ("lengths out of range", [N, 0, N]),
    ],
)
@pytest.mark.parametrize("ratio", [1, 4])
def test_fixtures_have_the_lengths_that_they_name(fixture, lengths, ratio):
    _, want = drawn(inputs.FIXTURES[fixture].inputs, rows=3, compress_ratio=ratio)
    assert want["lengths"].tolist() == lengths


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (dict(rows=0), "rows must be from 1 to 65,536"),
        (dict(n=2**24 + 1), "n must be from 1 to 16,777,216"),
        (dict(width=99), "width must be from n"),
        (dict(rows=65536, width=16385), "at most 1,073,741,824 scores"),
        (dict(next_n=0), "next_n must be from 1 to 64"),
        (dict(next_n=3), "multiple of next_n"),
        (dict(overlap=1.5), "overlap must be from 0 to 1"),
    ],
)
def test_a_shape_that_means_nothing_is_refused(shape, cause):
    with pytest.raises(ValueError, match=cause):
        validate(**dict(rows=4, n=100) | shape)


@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_on_the_default_device_even_if_linspace_ignores_it(monkeypatch, kind):
    """It does for good once transformers has loaded a model, if no default was set before."""
    with torch.device("meta"):  # so that torch lists its factories before one is replaced
        torch.empty(0)
    linspace = torch.linspace
    monkeypatch.setattr(
        torch, "linspace", lambda *given, device="cpu": linspace(*given, device=device)
    )
    with torch.device("meta"):
        assert scores_of(kind, 2, 300, torch.float32).is_meta
