import pytest

from mkbench.errors import BadInput
from tests.trace.made import decode_steps, in_a_row, kernel, launch, look, marker

STEP = "e" + "qgkg" * 8 + "hs"


def steps_with(found, name):
    return [each.steps for each in found.positions if each.kernel == name]


def test_the_anchor_outranks_markers_and_markers_outrank_a_period(tmp_path):
    events = [*decode_steps(6), marker(1, 0, 3000), marker(2, 3000, 3000)]
    ways = [look(tmp_path, events, anchor="gem"), look(tmp_path, events)]
    ways.append(look(tmp_path, decode_steps(6)))
    assert [(each.steps_from, each.steps, each.kernels_outside_steps) for each in ways] == [
        ("anchor", 12, 1),
        ("markers", 2, 0),
        ("period", 6, 0),
    ]


def test_an_anchor_that_is_a_whole_name_matches_only_that(tmp_path):
    events = in_a_row(["norm", "norm_bwd"] * 3)
    assert [look(tmp_path, events, anchor=text).steps for text in ("norm", "nor")] == [3, 6]
    with pytest.raises(BadInput, match=r"--anchor: no kernel's name holds 'BWD'.*'norm_bwd'"):
        look(tmp_path, events, anchor="BWD")


def test_a_kernel_belongs_to_the_step_that_launched_it(tmp_path):
    """The GPU lags so far that every kernel runs after the last marker."""
    events = [marker(1, 0, 10), marker(2, 10, 10), launch(1, 1), launch(2, 11), launch(3, 25)]
    events += [kernel("a", 100 * n, 5, correlation=n) for n in (1, 2, 3)]
    found = look(tmp_path, events, kernels=("a",))
    assert (steps_with(found, "a"), found.kernels_outside_steps) == ([2], 1)


def test_the_gpus_copies_of_a_marker_are_not_further_steps(tmp_path):
    on_gpu = [marker(n, 10 * n + d, 8, "gpu_user_annotation", 0) for n in (0, 1) for d in (0, 1)]
    kernels = in_a_row("aa")
    assert look(tmp_path, [*kernels, *on_gpu]).steps == 2
    assert look(tmp_path, [*kernels, *on_gpu, *(marker(n, 10 * n, 9) for n in range(3))]).steps == 3


def test_empty_steps_count_as_zero(tmp_path):
    events = [marker(n, 100 * n, 100) for n in range(4)]
    events += [kernel("a", t, 20) for t in (0, 300)] + [kernel("b", t, 6, 9) for t in (50, 350)]
    found = look(tmp_path, events)
    assert (found.steps, found.empty_steps, found.warm_up_steps) == (4, 2, 0)
    assert found.streams[1].exposed_us == found.exposure[0].exposed_us == 3


@pytest.mark.parametrize(
    ("names", "steps", "outside"),
    [
        ("a", 1, 0),
        ("abcd", 1, 0),
        ("abbbc", 1, 0),
        ("abcabc", 2, 0),
        (STEP, 1, 0),  # its layers are not steps
        ("i" + STEP * 2, 2, 1),
        (STEP * 2 + "z", 2, 0),
        ((STEP * 4 + "z") * 4, 16, 0),  # nor is a chore that runs every fourth step
        (("e" + ("qgkg" * 5 + "wgkg") * 4 + "hs") * 3, 3, 0),  # nor a group of unlike layers
        ("aaaa", 4, 0),
        (("e" + "qkv" * 8 + "s") * 5, 5, 0),  # layers recur too, but more often
        (("qkv" * 8 + "s") * 5, 5, 0),  # the only kernel of its kind ends the step
        ("iiji" + "eqkqks" * 5, 5, 4),  # set-up comes first
        ("z" + "eqqs" * 5 + "z", 5, 1),  # a kernel at both ends is no period
        ("esqq" * 3 + "eqq" + "esqq" * 5, 9, 0),  # nor is one that misses a step
        ("eqqqqqqqqqs" * 3 + "eqqqqqqqqqqs" * 3, 6, 0),  # steps need not be equal
    ],
)
def test_the_period(tmp_path, names, steps, outside):
    found = look(tmp_path, in_a_row(names))
    assert (found.steps, found.kernels_outside_steps) == (steps, outside)


def test_steps_that_are_alike_are_all_kept(tmp_path):
    events = decode_steps(8)
    events[4]["dur"] += 30
    found = look(tmp_path, events, kernels=("embed",))
    assert (found.warm_up_steps, found.why_warm_up, steps_with(found, "embed")) == (0, None, [8])


@pytest.mark.parametrize(
    ("first", "why"),
    [(kernel("gemm", 300, 600), "as slow as"), (kernel("autotune", 24, 1), "never runs")],
)
def test_a_first_step_that_differs_is_left_out(tmp_path, first, why):
    events, asked = [first, *decode_steps(8)], dict(anchor="embed", kernels=("embed",))
    found, kept = (
        look(tmp_path, events, **asked),
        look(tmp_path, events, keep_warm_up=True, **asked),
    )
    assert (found.steps, found.warm_up_steps, steps_with(found, "embed")) == (8, 1, [7])
    assert why in found.why_warm_up
    assert (kept.warm_up_steps, steps_with(kept, "embed")) == (0, [8])


def test_a_slow_step_in_the_middle_is_no_warm_up(tmp_path):
    assert look(tmp_path, [kernel("gemm", 1300, 600), *decode_steps(8)]).warm_up_steps == 0


def test_a_kernel_that_only_warm_up_runs_has_no_positions(cli, tmp_path):
    found = look(tmp_path, [kernel("autotune", 24, 1), *decode_steps(8)], kernels=("autotune",))
    assert found.positions == []
    assert "runs within the steps" in cli("trace", found.file, "--kernel", "autotune").out


def test_a_kernel_in_many_early_steps_is_no_warm_up(tmp_path):
    found = look(
        tmp_path, [kernel("send", 1000 * n + 300, 40, 9) for n in range(5)] + decode_steps(10)
    )
    assert (found.warm_up_steps, found.streams[1].exposed_us) == (0, 20)


@pytest.mark.parametrize("process", [0, 1])
def test_launches_that_share_an_id(tmp_path, process):
    """One process's runtime and driver calls agree. With two, the GPU's markers count."""
    events = []
    for n in range(3):
        events += [marker(n, 10 * n, 10), kernel("a", 100 * n + 50, 5, correlation=n + 1)]
        events += [
            launch(n + 1, 10 * n + 1 - 9 * process) | dict(pid=process),
            launch(n + 1, 10 * n),
        ]
        events += [marker(n, 100 * n + 50, 5, "gpu_user_annotation", 0)] * process
    found = look(tmp_path, events, kernels=("a",))
    assert (steps_with(found, "a"), found.kernels_placed_by_start) == ([3], 0)


def test_guesses_are_owned_up_to(cli, tmp_path):
    periodic = cli("trace", look(tmp_path, in_a_row(STEP * 3)).file).out
    assert "recurs too, 24 times" in periodic
    marked = cli("trace", look(tmp_path, [marker(0, 0, 99), *in_a_row("ab")]).file).out
    assert "2 kernels went by start time" in marked
