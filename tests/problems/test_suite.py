"""`mkbench suite`, and the pairing of problems with solutions."""

import json

import pytest

from mkbench.errors import BadInput
from mkbench.problems.pairing import pairs_in
from tests import problem_sets as sets

SUITE = ("suite", "set", "--solutions", "mine", "--device", "cpu")
SLOW = "__import__('time').sleep(0.003) or x.exp()"
TIMED = """
    import time

    class ModelNew(Model):
        def forward(self, x):
            time.sleep({})
            return x.exp()
"""


def outcomes(result):
    return {each["problem"]: each["status"] for each in result.json["outcomes"]}


def write_set(folder, *kinds):
    for number, kind in enumerate(kinds, 1):
        sets.model(folder / "set" / f"{number}_{kind}.py")
        sets.model_new(folder / "mine" / f"{number}_{kind}.py", kind)


def test_a_crash_a_hang_or_a_typo_costs_one_problem(real_cli, tmp_path):
    write_set(tmp_path, "crashes", "hangs", "typo", "zeros", "right")
    result = real_cli(*SUITE, "--timeout", 2, "--json")
    assert [*outcomes(result).values()] == ["fault", "timeout", "error", "wrong", "right"]
    assert (result.code, result.json["share_right"], result.json["own_check_passes"]) == (1, 0.2, 2)


def test_a_lack_of_memory_between_the_steps_is_no_fault_of_the_solution(real_cli, tmp_path):
    write_set(tmp_path, "right", "right")
    runs_out = """
        from mkbench.engine.timing import race
        race.arena_for = lambda *args: bytearray(1 << 62)
        ModelNew = Model
    """
    sets.write(tmp_path / "mine" / "1_right.py", runs_out)
    first, second = real_cli(*SUITE, "--json").json["outcomes"]
    assert (first["flaw"], second["status"]) == ("too_large", "right")


def test_fast_p_counts_what_is_right_and_faster_among_what_can_be_judged(cli, tmp_path):
    for name, seconds in dict(much=0.001, somewhat=0.002, level=0.003, absent=None).items():
        sets.model(tmp_path / "set" / f"{name}.py", SLOW)
        if seconds:
            sets.write(tmp_path / "mine" / f"{name}.py", TIMED.format(seconds))
    sets.model(tmp_path / "set" / "random.py", "torch.rand_like(x)")
    sets.write(tmp_path / "mine" / "random.py", "ModelNew = Model")
    report = cli(*SUITE, "--out", "run.jsonl", "--json").json
    assert (report["counted"], report["right"]) == (4, 3)
    assert report["fast_p"] == {"1": 0.5, "2": 0.25}
    shown = cli("show", "run.jsonl").out
    assert "random: the problem draws random numbers" in shown and "fast_2" in shown
    assert cli("report", "run.jsonl").code == 0
    assert "fast_2" in (tmp_path / "report.html").read_text()


def test_shards_merge_and_a_cut_record_resumes(cli, tmp_path):
    write_set(tmp_path, "right", "zeros", "tail")
    for shard in "12":
        cli(*SUITE, "--shard", f"{shard}/2", "--out", f"{shard}.jsonl")
    cli("merge", "1.jsonl", "2.jsonl", "--out", "merged.jsonl")
    whole = cli(*SUITE, "--out", "run.jsonl", "--json")
    assert outcomes(cli("show", "merged.jsonl", "--json")) == outcomes(whole)

    lines = (tmp_path / "run.jsonl").read_text().splitlines(keepends=True)
    first_end = next(n for n, line in enumerate(lines) if json.loads(line)["kind"] == "problem")
    (tmp_path / "run.jsonl").write_text("".join(lines[: first_end + 2]))
    assert "2 of 3 problems are missing" in cli("show", "run.jsonl").out
    resumed = cli(*SUITE, "--resume", "run.jsonl", "--json")
    assert outcomes(resumed) == outcomes(whole)
    assert resumed.json["outcomes"][0] == whole.json["outcomes"][0]


def test_one_suite_may_hold_every_format(cli, tmp_path):
    for format_, name in zip(sets.FORMATS[:3], ("1_Softmax", "rowsum", "scale"), strict=True):
        _, right, wrong = format_(tmp_path / "set")
        (tmp_path / "mine").mkdir(exist_ok=True)
        right.rename(tmp_path / "mine" / f"{name}{right.suffix}")
        wrong.unlink()
    assert outcomes(cli(*SUITE, "--json")) == dict.fromkeys(
        ["1_Softmax", "rowsum", "scale"], "right"
    )


@pytest.mark.parametrize(
    "name",
    ["7_Op.py", "level1/7_Op.py", "7_Op/solution.py", "level_1_problem_7_sample_0_kernel.py"],
)
def test_a_solution_is_found_by_any_of_its_usual_names(tmp_path, name):
    for problem in ("level1/7_Op.py", "level1/17_Other.py"):
        sets.model(tmp_path / "set" / problem)
    solution = sets.write(tmp_path / "mine" / name, "")
    found = pairs_in(tmp_path / "set" / "level1", tmp_path / "mine")
    assert [(pair.name, pair.solution) for pair in found] == [
        ("7_Op", solution),
        ("17_Other", None),
    ]


def test_two_solutions_that_fit_or_none_at_all_are_refused(tmp_path):
    sets.model(tmp_path / "set" / "op.py")
    sets.write(tmp_path / "mine" / "other.py", "")
    with pytest.raises(BadInput, match="is named after a problem"):
        pairs_in(tmp_path / "set", tmp_path / "mine")
    for run in "ab":
        sets.write(tmp_path / "mine" / run / "op.py", "")
    with pytest.raises(BadInput, match="both fit op"):
        pairs_in(tmp_path / "set", tmp_path / "mine")
