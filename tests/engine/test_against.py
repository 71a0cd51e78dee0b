"""Racing a family against itself at another commit, or at another pin."""

import builtins
import json
import shutil

import pytest

from mkbench.paths import KERNELS
from tests.repository import SWEEP, Repository, paced_project

CPU = ("--device", "cpu", "--json")


def test_a_commit_that_slowed_a_helper_module_loses(cli, tmp_path):
    project, old = paced_project(tmp_path)
    covered = SWEEP + "known_slower: [{shape: {}, up_to: 100, why: about another baseline}]"
    project.commit({"pace.yaml": covered})
    new = project.commit_paced(ms=10)
    found = cli("sweep", "pace.yaml", "--against", "HEAD~1", *CPU).json
    parent = project.git("rev-parse", "HEAD~1")
    assert found["run"]["git"] == dict(commit=new, dirty=False, against=parent)
    assert found["exit_code"] == 1 and f"the time of sleeps@{parent[:7]}" in found["reason"]
    assert [row["comparison"]["word"] for row in found["served"]] == ["SLOWER"] * 2
    project.git("checkout", "--quiet", old)
    found = cli("sweep", "pace.yaml", "--against", "trunk", *CPU).json
    assert [row["comparison"]["word"] for row in found["served"]] == ["FASTER"] * 2
    assert not project.git("status", "--porcelain", "--untracked-files=no")


@pytest.mark.parametrize(("lane", "races"), [("both", True), ("served", False), ("sleeps", False)])
def test_a_run_warns_if_its_options_leave_nothing_to_race(cli, tmp_path, lane, races):
    paced_project(tmp_path)
    result = cli("sweep", "pace.yaml", "--against", "HEAD", "--lane", lane, *CPU)
    assert any("@" in cell["lane"] for cell in result.json["cells"]) == races
    assert ("--against races nothing" in result.err) != races


def test_the_old_kernel_is_built_with_the_old_shared_headers(cli, tmp_path):
    project = Repository(tmp_path)
    shutil.copytree(KERNELS, tmp_path / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    project.git("add", "kernels")
    project.commit({"s.yaml": "family: ./kernels/w4a8\nshapes: ['8:64:256']\nlanes: [v2]"})

    def cubins():
        found = cli("sweep", "s.yaml", "--against", "HEAD", *CPU).json
        assert found["exit_code"] == 0
        compiled = (cell for cell in found["cells"] if cell["lane"].startswith("v2"))
        return [*{cell["lane"]: cell["launches"][0]["cubin"] for cell in compiled}.values()]

    today, old = cubins()
    assert today == old
    header = tmp_path / "kernels" / "include" / "mkbench" / "ptx.cuh"
    header.write_text(header.read_text().replace('"griddepcontrol.launch_dependents;"', '""'))
    assert [each == old for each in cubins()] == [False, True]


@pytest.mark.parametrize(
    ("revision", "said"),
    [("nowhere", "is no commit"), ("--all", "is no commit"), ("HEAD~1", "no paced/family.py")],
)
def test_a_revision_that_will_not_do(cli, tmp_path, revision, said):
    paced_project(tmp_path)
    result = cli("sweep", "pace.yaml", f"--against={revision}", *CPU)
    assert result.code == 2 and said in result.err


def test_two_pins_race(cli, tmp_path):
    upstream = Repository(tmp_path / "upstream")
    upstream.commit_paced(folder="other")
    fast, slow = (upstream.commit_paced(ms, folder="k/paced") for ms in (2, 10))
    upstream.pin(tmp_path / "old.config", fast, "k")
    upstream.pin(tmp_path / "new.config", slow)
    sweep, cache = tmp_path / "s.yaml", dict(MKBENCH_CACHE=str(tmp_path / "cache"))
    sweep.write_text(SWEEP.replace("./paced", "new.config"))
    unclear = cli("sweep", sweep, *CPU, **cache)
    assert unclear.code == 2 and "with k/paced, other" in unclear.err
    sweep.write_text(SWEEP.replace("./paced", json.dumps(dict(pin="new.config", path="k/paced"))))
    for other in ("old.config", fast):
        found = cli("sweep", sweep, "--against", other, *CPU, **cache).json
        pins = dict(pin="new.config") | ({} if other == fast else dict(against_pin=other))
        assert found["run"]["git"] == dict(commit=slow, dirty=False, against=fast, **pins)
        assert [row["comparison"]["word"] for row in found["served"]] == ["SLOWER"] * 2
    upstream.pin(tmp_path / "new.config", "1" * 40)
    absent = cli("sweep", sweep, *CPU, **cache)
    assert absent.code == 1 and "has no commit" in absent.json["reason"]


FAMILY = """
import sys, time, torch
from pathlib import Path
from mkbench import Call, Family, Out

sys.path.insert(0, str(Path(__file__).parent.parent))
%(top)s

def work(x, y, ms):
    %(inner)s
    time.sleep(ms * %(scale)s / 1000)
    y.copy_(x)

def a(gpu, x, *, ms=%(default)s):
    return [Call(work, args=(x, Out("y", x.shape, x.dtype), ms))]

FAMILY = Family(
    shapes=[dict(n=8)], inputs=lambda n: dict(x=torch.randn(n)), reference=lambda x: dict(y=x),
    check=lambda got, want, inputs: None if got["y"].equal(want["y"]) else "wrong",
    lanes=dict(%(lanes)s),
)
"""
BY_PATH = "import runpy; by_path = runpy.run_path(str(Path(__file__).with_name('by-path.py')))"
BY_PATH_TEXT = "from own import N\ndef later():\n    import own\n    return own.N"
BY_NAME = "importlib.import_module('own').N"
SLOW_B = "b=lambda gpu, x: a(gpu, x, ms=10)"


def family(**changes):
    usual = dict(top="", inner="", scale=1, default=2, lanes=f"a=a, {SLOW_B}")
    return {"f/family.py": FAMILY % (usual | changes)}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (family(inner="import own", scale="own.N"), {"f/own.py": "N = 5"}),
        (family(top="from lib.outer import N", scale="N"), {"lib/outer.py": "N = 5"}),
        (family(top="import lib.outer", scale="lib.outer.N"), {"lib/outer.py": "N = 5"}),
        (family(top=BY_PATH, scale="by_path['N']"), {"f/own.py": "N = 5"}),
        (family(top=BY_PATH, scale="by_path['later']()"), {"f/own.py": "N = 5"}),
        (family(top="import importlib", scale=BY_NAME), {"f/own.py": "N = 5"}),
        (
            family(top="from own import N", scale="N"),
            {"f/own.py": None, "f/own/__init__.py": "N=5"},
        ),
        (family(), family(default=10)),
        (family(), family(lanes=f"{SLOW_B}, a=a")),
    ],
    ids=[
        *("imported as it runs", "from outside", "dotted", "from a file run by its path"),
        *(
            "later from such a file",
            "by importlib",
            "now a package",
            "another default",
            "another lane",
        ),
    ],
)
def test_no_way_of_slowing_what_is_served_escapes(cli, tmp_path, before, after):
    project = Repository(tmp_path)
    sweep = "family: ./f\nshapes: [{n: 8}]\nregimes: [single]\nlanes: {a: {ms: [2, 10]}, b: {}}"
    project.commit({"f/by-path.py": BY_PATH_TEXT})
    project.commit({"s.yaml": sweep, "f/own.py": "N = 1", "lib/outer.py": "N = 1", **before})
    project.commit(after)
    found = cli("sweep", "s.yaml", "--against", "HEAD~1", *CPU).json
    assert [row["comparison"]["word"] for row in found["served"]] == ["SLOWER"]


def test_the_old_familys_imports_leave_the_builtin_alone(cli, tmp_path):
    inner = f"import builtins; assert id(builtins.__import__) == {id(builtins.__import__)}"
    Repository(tmp_path).commit(family(top=inner, inner=inner))
    found = cli("sweep", "f", "--against", "HEAD", "--regime", "single", *CPU).json
    assert (found["exit_code"], len(found["served"])) == (0, 1)


def test_a_torch_operator_cannot_race_itself(real_cli, tmp_path):
    top = (
        '@torch.library.custom_op("my::op", mutates_args=())\ndef op(x: torch.Tensor) -> None: ...'
    )
    Repository(tmp_path).commit(family(top=top))
    result = real_cli("sweep", "f", "--against", "HEAD", *CPU)
    assert result.code == 2 and "defines a torch operator" in result.err
