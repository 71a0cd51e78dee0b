"""However a run ends, its record keeps the finished cells and no process is left."""

import os
import signal
import subprocess

import psutil
import pytest

from mkbench.record.reader import read_record
from tests.support import MKBENCH, assert_all_ended, environment, wait_for_text, write_sweep


def start_and_wait_for_the_hang(folder, lane):
    shapes = [dict(n=[8, 16, 4])]
    sweep = write_sweep(folder, "toy", shapes=shapes, lanes=["torch", lane], regimes=["single"])
    command = [*MKBENCH, "sweep", sweep, "--device", "cpu", "--out", "r.jsonl"]
    parent = subprocess.Popen(
        command,
        cwd=folder,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    worker = int(wait_for_text(folder / "hanging", parent))
    children = psutil.Process(parent.pid).children(recursive=True)
    return parent, worker, [each.pid for each in children]


def statuses(record):
    return {(cell.shape["n"], cell.lane == "torch"): cell.status for cell in record.cells}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_not_judged(tmp_path, stop):
    parent, _, children = start_and_wait_for_the_hang(tmp_path, "starts_a_child_and_hangs")
    os.killpg(parent.pid, stop)
    out, err = parent.communicate(timeout=30)
    assert parent.returncode == 3
    assert out.splitlines()[-1].startswith("VERDICT: NOT JUDGED - the record is incomplete: 4 of 6")
    assert "Traceback" not in err
    record = read_record(tmp_path / "r.jsonl")
    assert not record.complete
    assert statuses(record) == {(8, True): "ok", (8, False): "ok"}
    assert len(children) == 2
    assert_all_ended(children)


def test_the_worker_dies_with_a_killed_parent(tmp_path):
    parent, _, children = start_and_wait_for_the_hang(tmp_path, "hangs_beyond_8")
    parent.kill()
    parent.communicate(timeout=30)
    assert_all_ended(children)
    assert len(read_record(tmp_path / "r.jsonl").cells) == 2


def test_a_killed_worker_costs_one_cell(tmp_path):
    parent, worker, children = start_and_wait_for_the_hang(tmp_path, "starts_a_child_and_hangs")
    os.kill(worker, signal.SIGKILL)
    out, _ = parent.communicate(timeout=120)
    assert parent.returncode == 1
    assert "the worker was killed by SIGKILL" in out
    record = read_record(tmp_path / "r.jsonl")
    assert record.complete
    everything = {(n, is_torch): "ok" for n in (8, 16, 4) for is_torch in (True, False)}
    assert statuses(record) == everything | {(16, False): "fault"}
    assert_all_ended(children)


def test_a_hang_meets_its_deadline_and_the_rest_still_runs(real_cli, tmp_path):
    lanes = ["hangs_beyond_8", "torch"]
    sweep = write_sweep(tmp_path, "toy", shapes=[dict(n=[16, 4])], lanes=lanes)
    result = real_cli("exact", sweep, "--device", "cpu", "--lane", "hangs_beyond_8", "--timeout", 2)
    assert result.code == 1
    assert "no answer in 2 s" in result.out
    (path,) = (tmp_path / "results").iterdir()
    assert list(statuses(read_record(path)).values()) == ["timeout", "ok", "ok", "ok"]
    assert not psutil.pid_exists(int((tmp_path / "hanging").read_text()))
