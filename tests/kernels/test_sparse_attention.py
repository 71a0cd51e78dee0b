"""The sparse attention families: their definitions, their checks and their plans."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.qsa.family import FAMILY as PATH
from mkbench.kernels.qsa_pool.family import FAMILY as POOL
from mkbench.kernels.qsa_score import plan as score_plan
from mkbench.kernels.qsa_score.family import FAMILY as SCORE
from mkbench.kernels.sparse_attention import lists
from mkbench.kernels.sparse_attention.family import FAMILY as ATTENTION
from mkbench.kernels.sparse_attention.paging import MAX_SELECTION
from mkbench.kernels.sparse_attention.plan import Problem, plan_for

from mkbench import Unsupported
from mkbench.spec.family import call_with
from mkbench.spec.gpu import NOMINAL, nominal
from tests.support import write_sweep

SMALL = dict(rows=3, context=2400, heads=2, kv_heads=1, head_size=64)


def case(family, fixture=None, **shape):
    torch.manual_seed(0)
    inputs = (family.fixtures[fixture] if fixture else family).inputs(**shape)
    return inputs, call_with(family.reference, inputs)


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("sparse_attention", "rows=7,context=300,heads=4,head_size=64,selection=99,layout=NHD"),
        ("sparse_attention", "rows=1,context=9,heads=2,head_size=64,selection=5,gated=off"),
        ("qsa_score", "rows=8,blocks=100,width=200,dtype=fp16,next_n=2"),
        ("qsa_pool", "rows=7,context=300"),
        ("sparse_mask", "rows=6,width=301,selection=99,cast=fp32"),
        ("qsa", "rows=2,context=2200,heads=2,kv_heads=1,head_size=64"),
    ],
)
def test_the_operators_pass_the_familys_checks(cli, family, shape):
    options = ("--lane", "op", "--shape", shape, "--repeat", "2", "--device", "cpu", "--json")
    cells = cli("exact", family, *options).json["cells"]
    assert [cell["status"] for cell in cells if cell["lane"] == "op"] == ["ok"]


@pytest.mark.parametrize(
    ("family", "shapes", "lanes"),
    [
        ("sparse_attention", dict(rows=[1, 8, 32, 128], context=64), ["split", "gather"]),
        (
            "qsa_score",
            dict(rows=1, blocks=64, heads=[4, 8, 16]),
            [{"stream": dict(tiles=[1, 2, 24])}],
        ),
        ("sparse_mask", dict(rows=1, width=[63, 64], dtype="fp32", cast="fp16"), ["bitmap"]),
        ("qsa", dict(rows=1, context=40000), ["chain"]),
    ],
)
def test_every_kernel_compiles_for_every_target_with_no_spill(cli, tmp_path, family, shapes, lanes):
    result = cli("build", write_sweep(tmp_path, family, shapes=[shapes], lanes=lanes))
    assert result.code == 0 and "with no spill and no stack frame" in " ".join(result.out.split())


@pytest.mark.parametrize("fixture", [None, *ATTENTION.fixtures])
def test_attention_is_what_a_loop_over_the_list_gives(fixture):
    shape = dict(rows=7, context=50, heads=4, head_size=64, selection=43, page=3)
    i, want = case(ATTENTION, fixture, **shape)
    for row, (*tokens, count) in enumerate(i["indices"].tolist()):
        request, found = int(i["requests"][row]), []
        table = i["table"][request].tolist() if 0 <= request < 7 else []
        for token in tokens[: max(count, 0)]:
            if 0 <= token < 3 * len(table) and 0 <= table[token // 3] < len(i["cache"]):
                found.append(i["cache"][table[token // 3], :, token % 3].double())
        for head in range(4):
            out = torch.zeros(64, dtype=torch.float64)
            if found:
                keys, values = torch.stack(found)[:, head // 2].chunk(2, 1)
                out = (keys @ i["q"][row, head].double() / 8).softmax(0) @ values
            gate = i["gate"][row, head].double().sigmoid()
            torch.testing.assert_close(want["out"][row, head], out * gate)


@pytest.mark.parametrize("place", [0, 1000, 2050])
def test_equal_weights_show_one_dropped_token_of_a_full_list(place):
    inputs, want = case(ATTENTION, "equal weights", rows=1, context=2400)
    assert ATTENTION.check(dict(out=want["out"].bfloat16()), want, inputs) is None
    inputs["indices"][0, place] = -1
    assert ATTENTION.check(call_with(ATTENTION.reference, inputs), want, inputs)


def test_scores_far_below_zero_refuse_zeros():
    inputs, want = case(ATTENTION, "scores far below zero", rows=1, context=2400)
    assert (inputs["cache"][0, 0, :, :256].float() @ inputs["q"][0, 0].float()).max() / 16 < -9e4
    assert ATTENTION.check(dict(out=torch.zeros_like(want["out"])), want, inputs)


def test_the_timed_lists_are_full_and_read_what_the_floor_reads():
    inputs = ATTENTION.inputs(rows=2)
    assert inputs["indices"][:, -1].tolist() == [2051, 2051]
    assert call_with(ATTENTION.bytes_read, inputs) == 2 * 2051 * 2 * 512 * 2


@given(st.integers(-3, 90), st.integers(1, 8), st.randoms(use_true_random=False))
def test_a_list_has_rising_blocks_and_then_the_unfinished_one(length, k, random):
    whole = max(length, 0) // 4
    blocks = random.sample(range(whole), min(k, whole))
    tokens = [4 * block + i for block in sorted(blocks) for i in range(4)]
    tokens += range(4 * whole, length)
    padded = torch.tensor([blocks + [-1] * (k - len(blocks))])
    (got,) = lists.of_blocks(padded, torch.tensor([length])).tolist()
    assert got == [*tokens, *[-1] * (4 * k + 3 - len(tokens)), len(tokens)]


def test_a_score_is_minus_infinity_just_beyond_a_rows_whole_blocks():
    inputs, want = case(SCORE, "short and long rows with NaN beyond", rows=8, blocks=600)
    assert want["scores"].isfinite().sum(1).equal(inputs["lengths"].long() // 4)
    assert not want["scores"].isnan().any()


def test_pooling_is_wrong_at_the_position_of_a_blocks_last_token():
    inputs, want = case(POOL, rows=4)
    assert POOL.check(want, want, inputs) is None
    late = POOL.reference(**inputs | dict(cos_sin=inputs["cos_sin"].roll(-3, 0)))
    assert "the new keys are wrong" in POOL.check(late, want, inputs)


def test_the_path_must_list_the_best_blocks_once_and_in_order():
    inputs, want = case(PATH, **SMALL)
    assert PATH.check(want, want, inputs) is None
    best = want["indices"][:, :2048:4] // 4

    def fault(indices):
        return PATH.check(want | dict(indices=indices), want, inputs)

    def listing(blocks):
        return lists.of_blocks(blocks, inputs["lengths"])

    assert "scores less" in fault(listing(torch.arange(512).expand(3, -1)))
    assert "twice" in fault(listing(best[:, [0, *range(511)]]))
    assert "count" in fault(listing(best.where(torch.arange(512) > 0, -1)))
    assert "rising" in fault(want["indices"][:, [4, 5, 6, 7, 0, 1, 2, 3, *range(8, 2052)]])


def test_the_newest_block_wins_only_if_it_is_pooled_first():
    inputs, want = case(PATH, "the newest block wins", **SMALL | dict(context=40000))
    assert want["indices"][:, 2047].tolist() == [39999] * 3
    stale = PATH.reference(**inputs | dict(cos_sin=inputs["cos_sin"][:0]))
    assert "scores less" in PATH.check(want | dict(indices=stale["indices"]), want, inputs)


@given(
    st.sampled_from([*NOMINAL.values()]),
    st.integers(1, 300),
    st.integers(1, 40),
    st.sampled_from([64, 128, 256]),
    st.integers(1, MAX_SELECTION),
)
def test_the_rule_covers_every_list_and_fits_the_gpu(gpu, rows, group, head_size, selection):
    plan = plan_for(gpu, Problem(rows, 2 * group, 2, head_size, selection))
    assert plan.grid[0] * plan.tiles * 32 >= selection
    assert plan.grid[1:] == (2 * math.ceil(group / 16), rows)
    assert plan.shared_bytes <= gpu.shared_per_block and plan.cluster <= 8


@given(
    st.sampled_from([*NOMINAL.values()]),
    st.integers(1, 300),
    st.integers(1, 1 << 16),
    st.sampled_from([64, 128, 256]),
)
def test_scoring_has_a_block_for_every_key_and_fits_the_gpu(gpu, rows, pages, head_size):
    plan = score_plan.plan_for(gpu, rows, 16 * pages, head_size, "auto", "auto")
    short_rows = rows - plan.long_rows
    short_blocks = plan.blocks - plan.long_rows * math.ceil(pages / 4 / plan.tiles)
    assert 0 <= short_rows < rows and plan.shared_bytes <= gpu.shared_per_block
    assert short_blocks == short_rows * math.ceil(pages / 4 / min(plan.tiles, 2))


@pytest.mark.parametrize(
    ("arch", "knobs", "message"),
    [
        ("sm_75", {}, "sm_80 or later"),
        ("sm_89", dict(cluster=2), "sm_90 or later"),
        ("sm_90a", dict(cluster=9), "cluster is 1 to 8"),
        ("sm_90a", dict(cluster=1, parts=1), "a block would have 129 tiles"),
        ("sm_120a", dict(stages=4), "4 stages do not fit"),
    ],
)
def test_knobs_that_cannot_run_are_refused(arch, knobs, message):
    with pytest.raises(Unsupported, match=message):
        plan_for(nominal(arch), Problem(1, 24, 2, 256, 4099), **knobs)


def test_the_dense_peer_takes_rows_of_any_lengths(cli):
    shape = "--shape=rows=6,context=2200,heads=2,kv_heads=1,head_size=64"
    result = cli("exact", "qsa", "--lane=dense", shape, "--repeat=2", "--device=cpu", "--json")
    assert [cell["status"] for cell in result.json["cells"] if cell["lane"] == "dense"] == ["ok"]
