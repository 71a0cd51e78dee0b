import json

import pytest

from tests.support import FAMILIES, KSR_RECORD, RECORDS, ROOT, write_sweep

NO_GPU = dict(CUDA_VISIBLE_DEVICES="")


def test_help_lists_the_commands(cli):
    listed = cli("--help").out.partition("Commands:")[2].split()
    assert {"sweep", "exact", "stamps", "build", "list", "show", "trace", "doctor"} <= set(listed)


@pytest.mark.parametrize("command", [["sweep", "ksr"], ["doctor"]])
def test_without_a_gpu_it_exits_3_and_says_what_to_try(cli, tmp_path, command):
    result = cli(*command, **NO_GPU)
    assert result.code == 3
    assert result.last_line.startswith("VERDICT: NOT JUDGED - no GPU")
    assert "--device cpu" in result.last_line
    assert not list(tmp_path.iterdir())


def test_auto_falls_back_to_the_cpu_and_show_prints_the_same(cli, tmp_path):
    lanes = dict(v1={}, v2=dict(ksr=["auto", 2, 8]), cublas={})
    sweep = write_sweep(tmp_path, "w4a8", shapes=["7:129:640"], lanes=lanes, baseline="v1")
    result = cli("sweep", sweep, "--device", "auto", **NO_GPU)
    assert result.code == 0
    assert result.last_line.startswith("VERDICT: CPU ONLY - 3 cells of torch right")
    assert "unsupported: v2 ksr=8 at 7:129:640: a slice needs a k-block" in result.out
    assert "[1/1] 7:129:640" in result.err
    (path,) = (tmp_path / "results").iterdir()
    assert cli("show", f"results/{path.name}").out == result.out

    run, *cells, end = map(json.loads, path.read_text().splitlines())
    assert (run["kind"], run["schema"], run["device"], end) == ("run", 1, "cpu", dict(kind="end"))
    assert {cell["lane"] for cell in cells if cell["samples_us"]} == {"torch"}
    planned = next(cell for cell in cells if cell["knobs"] == dict(ksr=2))
    assert (planned["status"], planned["launches"][0]["cluster"]) == ("not_run", [2, 1, 1])
    assert planned["launches"][0]["registers"] > 0


@pytest.mark.parametrize("command", ["exact", "sweep"])
def test_the_rowsum_example_on_the_cpu(cli, command):
    result = cli(command, FAMILIES / "rowsum", "--device", "cpu", "--json")
    assert (result.code, result.json["verdict"]) == (0, "CPU ONLY")
    statuses = {cell["lane"]: cell["status"] for cell in result.json["cells"]}
    assert statuses == dict(warp="not_run", stock="ok")


def test_stamps_on_the_cpu_are_no_pass(cli, tmp_path):
    result = cli("stamps", "w4a8", "--device", "cpu", "--perfetto", "trace.json")
    assert result.code == 3
    assert "nothing was measured" in result.last_line
    assert not (tmp_path / "trace.json").exists()


@pytest.mark.parametrize(
    ("known", "code"), [([], 1), ([dict(shape={}, up_to=99, why="[red]ok")], 0)]
)
def test_a_slower_lane_fails_unless_it_is_known(cli, tmp_path, known, code):
    sweep = write_sweep(
        tmp_path,
        "toy",
        shapes=[dict(n=8)],
        lanes=dict(sleeps=dict(ms=[20, 500])),
        served="sleeps",
        baseline=dict(lane="sleeps", ms=1),
        regimes=["single"],
        known_slower=known,
    )
    result = cli("sweep", sweep, "--device", "cpu")
    assert result.code == code
    assert "SLOWER" in result.out
    assert "[bold]at most 100 ms[/bold]" in result.out
    assert ("sleeps ms=20 at 8: [red]ok" in result.out) == bool(known)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["sweep", "krs"], "did you mean 'ksr'"),
        (["sweep", "missing.yaml"], "no such sweep file"),
        (["sweep", "."], "no family.py"),
        (["sweep", "ksr", "--out", "."], "is a folder"),
        (["sweep", "ksr", "--timeout", "nan"], "above 0"),
        (["exact", "--lane", "v3"], "unknown lane 'v3'"),
        (["build", "--arch", "hopper"], "such as sm_90a"),
        (["build", "--arch", "sm_91"], "the limits of sm_91 are not known"),
        (["show", "missing.jsonl"], "No such file"),
        (["show", ROOT / "pyproject.toml"], "not a record"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(cli, args, cause):
    result = cli(*args)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_shape_that_the_family_refuses_is_located_before_the_gpu_is_touched(cli, tmp_path):
    (tmp_path / "s.yaml").write_text("family: w4a8\nshapes:\n  - 8:64:128\n  - 8:64:100\n")
    result = cli("sweep", "s.yaml", "--json")
    assert (result.code, result.json["exit_code"]) == (2, 2)
    assert result.err.startswith("error: s.yaml:4: shape 8:64:100: ")


def test_an_oversized_sweep_is_refused_without_waiting_for_torch(real_cli, tmp_path):
    sizes = list(range(1, 101))
    sweep = write_sweep(tmp_path, "w4a8", shapes=[dict(m=sizes, n=sizes, k=sizes)])
    said = real_cli("sweep", sweep, PYTHONPROFILEIMPORTTIME="1").err  # which a worker inherits
    assert "limit of 100,000 cells" in said
    assert "| mkbench.cli" in said and " torch" not in said


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1\nundefined", "family.py:2: NameError"),
        ("FAMILY = 3", "must set FAMILY"),
    ],
)
def test_a_family_that_cannot_be_loaded(cli, tmp_path, source, cause):
    (tmp_path / "family.py").write_text(source)
    result = cli("build", ".")
    assert result.code == 2
    assert cause in result.err


def test_a_family_that_crashes_as_it_loads(real_cli, tmp_path):
    (tmp_path / "family.py").write_text("import os\nos.abort()")
    result = real_cli("build", ".")
    assert result.code == 2 and "killed by SIGABRT" in result.err


def test_list(cli):
    listing = cli("list", "--json").json
    nvfp4 = ["nvfp4-dispatch", "nvfp4-gemm", "nvfp4-gemv"]
    prefill = ["prefill", "prefill-4bit", "prefill-small"]
    topk = ["topk", "topk-ab", "topk-ab-bf16", "topk-hard", "topk-heavy"]
    names = [sweep["name"] for sweep in listing["sweeps"]]
    ops = ["op-gemv", "op-gguf", "op-moe", "op-qsa", "op-topk", "op-w4a8"]
    sparse = ["qsa", "qsa-pool", "qsa-score", "sparse-attention", "sparse-mask"]
    later = [*prefill, *sparse, *topk, "unseen", "w4a8-8b"]
    assert names == [
        "decode",
        "decode-sizes",
        "gguf-decode",
        "ksr",
        "moe",
        "moe-4bit",
        *nvfp4,
        *ops,
        "overlap",
        "peers",
        *later,
    ]
    lanes = {family["name"]: family["lanes"] for family in listing["families"]}
    assert (lanes["w4a8"]["v2"]["ksr"], lanes["topk"]["sampled"]) == ("auto", {"cluster": "auto"})


def test_a_crowded_table_breaks_its_headings_and_not_its_shapes(cli):
    out = cli("show", RECORDS / "stamps-topk.jsonl").out
    assert (out.count("\n1:262144:1024 "), out.count(" collected ")) == (4, 1)
    assert max(map(len, out.splitlines())) <= 100


def test_a_stored_record_passes_and_its_tables_fit_100_columns(cli):
    result = cli("show", KSR_RECORD)
    *tables, _, verdict = result.out.splitlines()
    assert (result.code, verdict[:13]) == (0, "VERDICT: PASS")
    assert max(map(len, tables)) <= 100
    assert "\x1b" not in result.out
    rows = [line for line in tables if line.startswith("8:4096:512 ")][:3]
    assert [(row.count("*"), row.count("["), row.count("-")) for row in rows] == [(1, 1, 2)] * 3
