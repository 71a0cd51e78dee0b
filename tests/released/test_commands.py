"""Commands, flags, exit codes, `--json` keys and environment variables are as released."""

import subprocess

import pytest

from mkbench.cli import main
from mkbench.paths import cache_folder, toolkit_folders
from mkbench.runtime.nvcc import nvcc_version
from tests.released import frozen
from tests.released.surface import broken, flags_of, keys_of
from tests.repository import Repository
from tests.support import ROOT

RUNS = frozen("json_keys.json")
BUMP_KEYS = """added changed commits commits.date commits.sha commits.subject count dropped
exit_code fast_forward new old other_files removed"""
NIGHT_KEYS = """accepted commit dirty exit_code folder notes problems reason started sweeps verdict
sweeps.comparison sweeps.name sweeps.notes sweeps.problems sweeps.verdict"""
DOCTOR_KEYS = "exit_code findings findings.detail findings.good findings.subject reason verdict"
RELEASE = "4bdad48"
RACED = {  # a sweep of each family, with a small shape
    "peers": "8:64:256",
    "topk": "1:4096:512",
    "nvfp4-gemv": "128:256:1",
    "nvfp4-gemm": "8:128:256",
    "prefill": "8:64:256",
    "moe": "m=8,n=64,k=256,experts=4,top=2",
}


def test_every_flag_keeps_its_default_and_choices_and_no_new_one_is_required():
    released, today = frozen("commands.json"), flags_of(main)
    assert not broken(released, today)
    added = (name for name in today.keys() - released.keys() if today[name].get("required"))
    assert not [name for name in added if name.rpartition(" ")[0] in released]


@pytest.mark.parametrize("command", RUNS)
def test_exit_codes_verdicts_and_json_keys(cli, files, command):
    keys = set()
    for arguments, expected in RUNS[command]["runs"].items():
        result = cli(command, *arguments.split(), "--json")
        assert [result.code, result.json.get("verdict")] == expected, arguments
        keys |= keys_of(result.json)
    assert not set(RUNS[command]["keys"]) - keys


def test_the_json_keys_of_the_commands_that_need_more_than_files(cli, files):
    upstream = Repository(files / "upstream")
    old, new = (upstream.commit({"a.cu": text}) for text in "12")
    bump = cli("pins", "range", upstream.pin(files / "a.config", old), new, "--json")
    night = cli("nightly", "starter", "--device", "cpu", "--dir", "nights", "--json")
    doctor = cli("doctor", "--json", CUDA_VISIBLE_DEVICES="")
    assert [bump.code, night.code, doctor.code] == [0, 0, 3]
    for result, keys in ((bump, BUMP_KEYS), (night, NIGHT_KEYS), (doctor, DOCTOR_KEYS)):
        assert not set(keys.split()) - keys_of(result.json)


@pytest.mark.parametrize(("sweep", "shape"), RACED.items())
def test_a_shipped_sweep_races_the_release(cli, sweep, shape):
    """Both commits' kernels are planned and compiled. Only a GPU can time them."""
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        pytest.skip("needs the git history")
    if sweep in ("prefill", "moe") and not nvcc_version():
        pytest.skip("the release's GGUF kernels need nvcc")
    options = ("--shape", shape, "--lane", "both", "--device", "cpu", "--json")
    found = cli("sweep", sweep, "--against", RELEASE, *options).json
    assert (found["exit_code"], found["run"]["git"]["against"][:7]) == (0, RELEASE)
    served = found["run"]["sweep"]["served"]
    compiled = {c["lane"] for c in found["cells"] if any("cubin" in x for x in c["launches"])}
    assert compiled == {served, f"{served}@{RELEASE}"}


def test_a_run_obeys_mkbenchs_variables_and_hidden_gpus(real_cli, files):
    variables = dict(MKBENCH_LANE="torch", MKBENCH_COMMIT="f" * 40, CUDA_VISIBLE_DEVICES="")
    variables |= dict(MKBENCH_CACHE=str(files / "cache"), MKBENCH_LOCKS=str(files / "locks"))
    options = ("--device", "auto", "--shape", "3:1", "--lane", "all", "--json")
    run = real_cli("exact", "starter/family.py", *options, **variables).json["run"]
    assert (run["sweep"]["served"], run["git"]["commit"]) == ("torch", "f" * 40)
    assert run["device"] == "cpu"
    assert any((files / "cache").rglob("*.cubin")) and any((files / "locks").iterdir())


def test_no_color_takes_the_colour_out(cli, files):
    def is_green(no_color):
        variables = dict(FORCE_COLOR="1", TERM="xterm", NO_COLOR=no_color)
        return "32m" in cli("show", "records/exact.jsonl", **variables).out

    assert (is_green(""), is_green("1")) == (True, False)


@pytest.mark.parametrize("variable", ["CUDA_HOME", "CUDA_PATH"])
def test_the_toolkit_is_looked_for_under(monkeypatch, variable):
    """tests/runtime/test_nvcc.py holds NVCC_CCBIN, which needs a compiler."""
    monkeypatch.setenv(variable, "/opt/mine")
    assert "/opt/mine/bin" in toolkit_folders()


def test_the_default_cache(monkeypatch, tmp_path):
    for variable in ("MKBENCH_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache_folder() == tmp_path / ".cache" / "mkbench"
