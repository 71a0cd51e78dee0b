"""Runs the real command line, as a user would."""

import cProfile
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

ROOT = Path(__file__).resolve().parents[1]
FAMILIES = ROOT / "tests" / "families"
RECORDS = ROOT / "tests" / "released" / "records"
KSR_RECORD = RECORDS / "sweep.jsonl"  # three shapes of the ksr sweep, from an H100
MKBENCH = [sys.executable, "-m", "mkbench"]


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def last_line(self):
        return self.out.splitlines()[-1]

    @property
    def json(self):
        return json.loads(self.out)


def environment(**more):
    inherited = {name: value for name, value in os.environ.items() if name != "MKBENCH_LANE"}
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return inherited | {"PYTHONPATH": path, **more}


def mkbench(folder, *args, **variables):
    command = [*MKBENCH, *map(str, args)]
    done = subprocess.run(
        command, cwd=folder, env=environment(**variables), capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def write_sweep(folder, family, **sections):
    """`family` is one of tests/families, or a built-in."""
    path = folder / "sweep.yaml"
    name = str(FAMILIES / family) if (FAMILIES / family).is_dir() else family
    path.write_text(json.dumps({"family": name, **sections}))
    return path


def start(folder, *args, **variables):
    """For a test that acts while the command runs."""
    command, pipes = [*MKBENCH, *map(str, args)], dict(stdout=PIPE, stderr=PIPE, text=True)
    return subprocess.Popen(command, cwd=folder, env=environment(**variables), **pipes)


def wait_for_text(path, process, text=""):
    deadline = time.monotonic() + 120
    while not (path.exists() and path.read_text() and text in path.read_text()):
        assert time.monotonic() < deadline and process.poll() is None
        time.sleep(0.05)
    return path.read_text()


@contextmanager
def counting_calls():
    """Count function calls, which measure work the same way on a busy machine as on an idle one.

    Yields a function that gives the count once the block has ended.
    """
    with cProfile.Profile() as profile:
        yield lambda: sum(entry.callcount for entry in profile.getstats())


def follow_the_tutorial(folder):
    """Writes the files that it shows, and returns the arguments of its commands."""
    page = (ROOT / "docs" / "guide" / "tutorial.md").read_text()
    for text, name in re.findall(r"```\w+\n((?://|#) (\S+)\n.*?)```", page, re.DOTALL):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return [line.split() for line in re.findall(r"^mkbench ([^#\n]+)", page, re.MULTILINE)]
