"""Commands, flags, exit codes, `--json` keys and environment variables are as released."""

import pytest

from mkbench.cli import main
from mkbench.paths import cache_folder, toolkit_folders
from tests.released import frozen
from tests.released.surface import broken, flags_of, keys_of

RUNS = frozen("json_keys.json")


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
