"""The tools that make the records and write the docs' figures."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from mkbench.cli import main as mkbench_cli
from mkbench.paths import builtin_sweeps
from mkbench.record.types import Cell, Record, Run
from mkbench.record.writer import record_text
from mkbench.spec.sweep import FLOOR, Sweep, Variant
from tools import RESULTS
from tools.figures import blocks
from tools.figures.harness import rate_bound
from tools.figures.medians import Medians
from tools.figures.stored import newest_card, records_of
from tools.records import __main__ as records_cli
from tools.records import running, state
from tools.records.machine import short_name
from tools.records.recipes import RECIPES
from tools.records.state import Slot, State, sources_hash

GEMM = RECIPES["nvfp4-gemm"]
SHAPES = ({"m": 16, "n": 64, "k": 128}, {"m": 256, "n": 64, "k": 128})
TIMES = {"dispatch": (2, 8), "humming": (8, 8), "cublas": (20, 10), FLOOR: (1, 1)}


def gemm_record(started="2026-01-01T00:00:00Z", **changes):
    """Build a sweep of two shapes, in which each lane has a time or a status for each."""
    times = TIMES | changes
    sweep = Sweep(
        name="nvfp4-gemm",
        family="nvfp4_gemm",
        shapes=SHAPES,
        variants=tuple(Variant(lane) for lane in times if lane != FLOOR),
        served="dispatch",
        baseline=Variant("cublas"),
        regimes=("chain",),
    )
    cells = tuple(
        Cell(
            family=sweep.family,
            shape=shape,
            lane=lane,
            regime="chain",
            status=result if isinstance(result, str) else "ok",
            samples_us=[] if isinstance(result, str) else [float(result)] * 20,
        )
        for lane, results in times.items()
        for shape, result in zip(SHAPES, results, strict=True)
    )
    return Record(Run(started=started, sweep=sweep, gpu={"name": "NVIDIA H200"}), cells)


def store(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(record_text(record))


def kept(slot, record):
    store(slot.partial, record)
    slot.keep()
    return slot


@pytest.fixture
def slot(tmp_path):
    return Slot(GEMM, GEMM.path(tmp_path, "h200"), "today")


@pytest.fixture
def script(monkeypatch):
    """Stand in for mkbench: each call takes the next (exit code, record) and keeps its words."""

    def play(*steps):
        remaining, calls = iter(steps), []

        def run(words, log):
            code, record = next(remaining)
            calls.append(words)
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text("what mkbench said\n")
            if record:
                store(Path(words[words.index("--out") + 1]), record)
            return code

        monkeypatch.setattr(running, "_run", run)
        return calls

    return play


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("NVIDIA H200\n", "h200"),
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA A100-SXM4-80GB", "a100"),
        ("NVIDIA GeForce RTX 5090", "rtx5090"),
    ],
)
def test_a_card_is_named_by_its_model_number(model, name):
    assert short_name(model) == name


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_mkbench_parses_every_command_of_the_table(recipe):
    resume = ["--resume", "a.jsonl"] if recipe.resumable else []
    measuring = [*recipe.words, "--out", "a.jsonl", *resume]
    for name, *words in (measuring, *running.build_commands([recipe])):
        context = mkbench_cli.get_command(None, name).make_context(name, words)
        assert context.params.get("target") == recipe.sweep
    assert recipe.sweep in (None, *builtin_sweeps())


def test_a_sweep_that_two_records_share_is_compiled_once():
    commands = running.build_commands([RECIPES[n] for n in ("ksr", "calibration", "ksr-stamps")])
    assert commands == [["build", "ksr", "--here", "--shard", shard] for shard in ("1/2", "2/2")]


def test_a_portable_record_is_made_as_its_architecture_and_has_a_native_one(slot, monkeypatch):
    recipe, seen = RECIPES["portable-gemv"], []
    monkeypatch.setattr(running, "_run", lambda words, log, **environment: seen.append(environment))
    with pytest.raises(running.Failed, match="no whole record"):
        running.make(replace(slot, recipe=recipe))
    assert seen == [dict(MKBENCH_ARCH="sm_89")]
    assert recipe.as_typed.startswith("MKBENCH_ARCH=sm_89 mkbench sweep nvfp4-gemv")
    assert all(each.sweep in RECIPES for each in RECIPES.values() if each.arch)


def test_more_commands_than_cores_all_run_and_a_failure_stops_none(tmp_path, monkeypatch):
    monkeypatch.setattr(running.os, "sched_getaffinity", lambda pid: {0})
    running.run_side_by_side([["nonsense"], ["--version"]], tmp_path, limit_s=600)
    assert "No such command" in (tmp_path / "build-0.log").read_text()
    assert "version" in (tmp_path / "build-1.log").read_text()


@pytest.mark.parametrize(
    ("edited", "matters"),
    [
        ("mkbench/engine.py", True),
        ("sweeps/moe.yaml", True),
        ("kernels/include/ptx.cuh", True),
        ("kernels/gguf_moe/family.py", True),
        ("kernels/gguf_gemm/family.py", True),
        ("kernels/topk/family.py", False),
        ("sweeps/topk.yaml", False),
        ("docs/page.md", False),
        ("tests/test_it.py", False),
    ],
)
def test_only_what_a_record_measures_changes_its_hash(tmp_path, edited, matters):
    files = {
        "sweeps/moe.yaml": "family: gguf_moe\n",
        "kernels/gguf_moe/family.py": "from ..gguf_gemm import family\n",
        "kernels/gguf_gemm/family.py": "",
        "kernels/topk/family.py": "",
    }
    for name, text in ({edited: ""} | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before = sources_hash(RECIPES["moe"], tmp_path)
    (tmp_path / edited).write_text(files.get(edited, "") + "# edited\n")
    assert (sources_hash(RECIPES["moe"], tmp_path) != before) == matters


def test_another_command_changes_the_hash():
    assert sources_hash(GEMM) != sources_hash(replace(GEMM, command=f"{GEMM.command} --lane both"))


def test_a_record_goes_from_missing_to_current_to_stale(slot):
    assert slot.state() == State.MISSING
    store(slot.partial, replace(gemm_record(), complete=False))
    assert slot.state() == State.INTERRUPTED
    assert replace(slot, sources="tomorrow").state() == State.MISSING
    assert kept(slot, gemm_record()).state() == State.CURRENT
    assert replace(slot, sources="tomorrow").state() == State.STALE


def test_a_wrong_or_disturbed_record_is_made_again_and_a_slower_one_is_not(slot):
    sound = gemm_record()
    disturbed = replace(sound, cells=tuple(replace(c, disturbed="a brake") for c in sound.cells))
    assert kept(slot, disturbed).state() == State.FLAWED
    assert kept(slot, gemm_record(dispatch=(2, "wrong"))).state() == State.FLAWED
    assert kept(slot, gemm_record(dispatch=(2, 15))).state() == State.CURRENT


@pytest.mark.parametrize(
    ("installed", "found"), [(False, State.CURRENT), (True, State.WITHOUT_HUMMING)]
)
def test_a_record_without_humming_stays_until_it_is_installed(slot, monkeypatch, installed, found):
    monkeypatch.setattr(state, "has_humming", lambda: installed)
    assert kept(slot, gemm_record(humming=("unsupported",) * 2)).state() == found


def test_an_interrupted_run_leaves_the_old_record_and_is_resumed(slot, script):
    store(slot.path, gemm_record(started="old"))
    calls = script((3, replace(gemm_record(), complete=False)), (0, gemm_record()))
    with pytest.raises(running.Failed, match="no whole record"):
        running.make(slot)
    assert '"started":"old"' in slot.path.read_text()
    running.make(slot)
    assert ["--resume" in words for words in calls] == [False, True]
    assert slot.state() == State.CURRENT


def test_a_record_that_cannot_be_resumed_is_started_afresh(slot, script):
    store(slot.partial, replace(gemm_record(), complete=False))
    calls = script((2, None), (0, gemm_record()))
    running.make(slot)
    assert ["--resume" in words for words in calls] == [True, False]
    assert slot.state() == State.CURRENT


def test_an_exit_code_that_is_not_expected_fails(slot, script):
    script((3, gemm_record()))
    with pytest.raises(running.Failed, match="exited 3"):
        running.make(replace(slot, recipe=replace(GEMM, exit_codes=(0,))))


def test_a_wrong_cell_fails_the_run_after_the_rest_are_made(tmp_path, script, monkeypatch, capsys):
    monkeypatch.setattr(records_cli, "card_at_hand", lambda: "h200")
    monkeypatch.setattr(records_cli, "toolkit_program", lambda name: None)
    monkeypatch.setattr(records_cli.signal, "signal", lambda *handler: None)
    wrong, slower = gemm_record(dispatch=(2, "wrong")), gemm_record(dispatch=(2, 15))
    calls = script((1, wrong), (1, slower), (0, gemm_record()))
    options = ["--folder", str(tmp_path), "--build-seconds", "0"]
    options += ["--only", "ksr", "profile", "nvfp4-gemm"]
    assert records_cli.main(options) == 1
    said = capsys.readouterr().out
    assert "FAILED: dispatch at 256:64:128: wrong" in said
    assert "profile is skipped: ncu" in said
    assert records_cli.main(options) == 0
    assert [words[1] for words in calls] == ["ksr", "nvfp4-gemm", "ksr"]


def test_a_geomean_is_of_the_shapes_on_which_both_lanes_ran():
    chain = Medians(gemm_record(cublas=(20, "unsupported")), "chain")
    assert chain.geomean("dispatch", FLOOR) == pytest.approx(4)
    assert chain.geomean("dispatch", "humming") == pytest.approx(0.5)
    assert chain.geomean("dispatch", "cublas") == pytest.approx(0.1)
    assert chain.where(m=256).geomean("dispatch", FLOOR) == pytest.approx(8)
    assert chain.where(m=256).geomean("dispatch", "cublas") is None
    assert Medians(chain.record, "single").geomean("dispatch", FLOOR) is None


def test_a_peer_counts_at_its_best_and_the_served_lane_as_it_is_served():
    record = gemm_record()
    tuned = [replace(c, knobs={"ksr": 2}, samples_us=[1.5]) for c in record.cells]
    chain = Medians(replace(record, cells=(*record.cells, *tuned)), "chain")
    assert chain.us("humming", SHAPES[0]) == 1.5
    assert chain.us("dispatch", SHAPES[0]) == 2
    assert chain.us("dispatch", SHAPES[0], ksr=2) == 1.5


def test_no_event_in_a_hundred_trials_bounds_the_rate_at_three_percent():
    assert rate_bound(100) == pytest.approx(0.0295, abs=1e-4)


def block_text(name, folder, record):
    store(GEMM.path(folder, "h200"), record)
    page = f"before\n<!-- figures: {name} -->\nstale\n<!-- end of figures -->\nafter"
    return " ".join(blocks.filled(page, records_of("h200", folder)).split())


def test_a_block_is_replaced_by_its_figures_and_their_origin(tmp_path):
    text = block_text("nvfp4-gemm", tmp_path, gemm_record())
    assert text.startswith("before") and text.endswith("after") and "stale" not in text
    assert "| 16:64:128 | 2.00 | 1.00 | 8.00 | 20.0 | 0.25 | 0.10 |" in text
    assert "0.50 x humming's time and 0.28 x cuBLAS's" in text
    assert "`mkbench sweep nvfp4-gemm` on an NVIDIA H200" in text


@pytest.mark.parametrize("name", ["nvfp4-gemm", "headline"])
def test_a_failing_verdict_is_shown_with_its_reason(tmp_path, name):
    text = block_text(name, tmp_path, gemm_record(dispatch=(2, 15)))
    assert "**FAIL**: dispatch at 256:64:128 takes 1.500 x the time of cublas." in text


def test_a_peer_that_did_not_run_gives_no_figure(tmp_path):
    record = gemm_record(humming=("unsupported",) * 2)
    assert "| 1.00 | n/a | 20.0 | n/a | 0.10 |" in block_text("nvfp4-gemm", tmp_path, record)
    assert "0.28 x the time of cuBLAS bf16" in block_text("headline", tmp_path, record)


@pytest.mark.parametrize(
    "name", ["topk", "topk/geomeans", "headline", "index", "tuners/triton_gemm"]
)
def test_a_missing_record_is_said_to_be_missing(tmp_path, name):
    assert "not measured on this card" in block_text(name, tmp_path, gemm_record())


def test_the_figures_are_those_of_the_card_with_the_newest_record(tmp_path):
    for name, year in {
        "ksr-h200": 2026,
        "ksr-h100": 2025,
        "ksr-cpu": 2027,
        "own-b200": 2027,
    }.items():
        store(tmp_path / f"{name}.jsonl", gemm_record(started=f"{year}-01-01T00:00:00Z"))
    assert newest_card(tmp_path) == "h200"


def test_every_record_has_a_block_and_every_block_stands_once():
    text = "".join(page.read_text("utf-8") for page in blocks.pages())
    names = re.findall(r"<!-- figures: (\S+) -->", text)
    assert sorted(names) == sorted(
        [*blocks.OF_ALL_RECORDS, *blocks.OF_ONE_RECORD, *blocks.OF_A_CONTEST]
    )
    assert {name for name in RECIPES if not name.startswith(("op-", "portable-"))} <= set(names)


def test_the_docs_hold_what_the_stored_records_give():
    records = records_of(newest_card(RESULTS), RESULTS)
    for page in blocks.pages():
        text = page.read_text("utf-8")
        assert text == blocks.filled(text, records), (
            f"run `python -m tools.figures` for {page.name}"
        )
