import subprocess
import sys
from subprocess import PIPE

import pytest
import torch

from tests.support import start, wait_for_text, write_sweep

pytestmark = pytest.mark.alone

KEEPS_BUSY = """
import time, torch
a = torch.ones(4096, 4096, device="cuda"); print(flush=True); input()
end = time.monotonic() + 50
while time.monotonic() < end:
    (a @ a).sum().item()
"""


def test_identical_lanes_are_the_same_and_a_planted_slowdown_is_found(cli):
    found = cli("doctor", "--calibrate", "--pairs", 30, "--wait", 600, "--json").json["calibration"]
    assert found["false_alarms"] <= 1 and found["same"] >= 24
    assert found["detected"] >= 9 and 0.015 < found["slowdown"] < 0.025


def test_a_process_that_wakes_up_leaves_later_shapes_undecided(tmp_path):
    shapes, lanes = [dict(n=list(range(32, 513, 32)))], dict(scale=dict(us=[0, 5]))
    baseline = dict(lane="scale", us=5)
    sweep = write_sweep(
        tmp_path, "planted", shapes=shapes, lanes=lanes, baseline=baseline, regimes="chain"
    )
    with subprocess.Popen([sys.executable, "-c", KEEPS_BUSY], stdin=PIPE, stdout=PIPE) as other:
        other.stdout.readline()
        run = start(tmp_path, "sweep", sweep, "--out", "r.jsonl")
        wait_for_text(tmp_path / "r.jsonl", run, '"kind":"cell"')
        other.stdin.write(b"\n")
        other.stdin.flush()
        wait_for_text(tmp_path / "r.jsonl", run, '"disturbed"')
        other.kill()
        out, _ = run.communicate()
    assert run.returncode == 3
    assert "is undecided: another process is working on the GPU, even after 20 rounds" in out
    words = [line.split()[5] for line in out.splitlines() if line.endswith(" ok")]
    assert words[0] == words[-1] == "FASTER" and "UNDECIDED" in words
    others = 1 + torch.cuda.is_initialized()  # this process may hold a context too
    assert f"other processes: {others}" in " ".join(out.split())
