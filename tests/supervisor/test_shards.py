import json

import pytest

from mkbench.record.reader import read_record
from tests.support import run_here, write_sweep


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    sweep = write_sweep(folder, "paced", shapes=[dict(n=[1, 2, 3, 4])], regimes=["single"])
    for index in (1, 2, 3):
        options = ("--device", "cpu", "--shard", f"{index}/3", "--out", f"{index}.jsonl")
        assert run_here(folder, "sweep", sweep, *options).last_line.endswith(f"{index}/3 alone)")
    return [folder / f"{index}.jsonl" for index in (1, 2, 3)]


def sizes(path):
    return [cell.shape["n"] for cell in read_record(path).cells]


def test_shards_split_by_shape_and_merge_into_the_whole(cli, tmp_path, shards):
    assert [*map(sizes, shards)] == [[1, 4], [2], [3]]
    result = cli("merge", *reversed(shards), "--out", "all.jsonl")
    assert (result.code, sizes(tmp_path / "all.jsonl")) == (0, [1, 2, 3, 4])
    assert result.last_line == cli("show", "all.jsonl").last_line
    assert "shard" not in result.last_line
    assert cli("compare", "all.jsonl", shards[0]).code == 3


def test_a_shard_that_is_missing_or_cut_short_is_named(cli, tmp_path, shards):
    cut = tmp_path / "cut.jsonl"
    cut.write_text(shards[2].read_text().removesuffix('{"kind":"end"}\n'))
    result = cli("merge", shards[0], cut, "--out", "part.jsonl")
    assert result.code == 3 and "shard 2, 3 is absent or cut short" in result.last_line
    assert cli("show", "part.jsonl").last_line == result.last_line


@pytest.mark.parametrize(
    ("section", "change", "code", "said"),
    [
        ("sweep", dict(shard=dict(index=1, of=3)), 2, "are both shard 1/3"),
        ("sweep", dict(shard=dict(index=2, of=4)), 2, "see their 'shard'"),
        ("sweep", dict(shard=dict(index=9, of=3)), 2, "not a valid record"),
        ("sweep", dict(shard=None), 2, "is no shard"),
        ("sweep", dict(seed=1), 2, "see their 'seed'"),
        ("git", dict(commit="1" * 40), 3, "different commits"),
        ("gpu", dict(sms=7), 3, "different GPUs"),
    ],
)
def test_shards_of_different_runs_are_not_joined(
    cli, tmp_path, shards, section, change, code, said
):
    first, _, rest = shards[1].read_text().partition("\n")
    run = json.loads(first)
    run[section] |= change
    (tmp_path / "odd.jsonl").write_text(f"{json.dumps(run)}\n{rest}")
    result = cli("merge", shards[0], "odd.jsonl", shards[2])
    assert result.code == code and said in result.out + result.err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("shard", ["0/4", "5/4", "4", "1/10001", "a/b"])
def test_a_shard_counts_from_1(cli, shard):
    result = cli("sweep", "ksr", "--shard", shard)
    assert result.code == 2 and "I from 1 to N" in result.err
