"""The files in docs/guide/runners."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from mkbench.record.reader import read_record
from tests.support import ROOT, environment, write_sweep

RUNNERS = ROOT / "docs" / "guide" / "runners"


@pytest.mark.parametrize(
    ("linter", "file"), [("actionlint", "github-nightly.yml"), ("shellcheck", "slurm-sweep.sh")]
)
def test_it_passes_its_linter(linter, file):
    if not shutil.which(linter):
        pytest.skip(f"needs {linter} on the PATH")
    done = subprocess.run([linter, RUNNERS / file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm(tmp_path):
    """A Slurm of one node, on loopback. Yields the variables that its commands need."""
    if not os.environ.get("MKBENCH_TEST_SLURM"):
        pytest.skip("set MKBENCH_TEST_SLURM=1, as root with slurmctld and slurmd installed")
    host, state = socket.gethostname().partition(".")[0], tmp_path / "slurm"
    state.mkdir()
    settings = dict(
        ClusterName="test",
        SlurmctldHost=f"{host}(127.0.0.1)",
        SlurmctldPort=free_port(),
        SlurmdPort=free_port(),
        CommunicationParameters="NoCtldInAddrAny,NoInAddrAny",
        AuthType="auth/none",
        CredType="cred/none",
        SlurmUser=getpass.getuser(),
        ProctrackType="proctrack/pgid",
        MpiDefault="none",
        SchedulerParameters="batch_sched_delay=0,sched_interval=1",
        StateSaveLocation=state,
        SlurmdSpoolDir=state / "spool",
        SlurmctldPidFile=state / "slurmctld.pid",
        SlurmdPidFile=state / "slurmd.pid",
        NodeName=f"{host} NodeAddr=127.0.0.1",
        PartitionName="test Nodes=ALL Default=YES",
    )
    (state / "slurm.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    program = Path(sys.executable).with_name("mkbench")
    variables = environment(SLURM_CONF=str(state / "slurm.conf"), MKBENCH=str(program))
    daemons = [subprocess.Popen([name, "-D"], env=variables) for name in ("slurmctld", "slurmd")]
    yield variables
    for daemon in daemons:
        daemon.kill()
        daemon.wait()


def test_the_job_array_on_a_real_slurm(tmp_path, slurm):
    sweep = write_sweep(tmp_path, "paced", shapes=[dict(n=[1, 2, 3])], regimes=["single"])

    def run(folder, target):
        command = [RUNNERS / "slurm-sweep.sh", folder, "2", target]
        variables = slurm | dict(DEVICE="cpu")
        return subprocess.run(
            command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True, timeout=200
        )

    done = run("a b%j", sweep)
    assert done.returncode == 0 and "VERDICT: CPU ONLY - 3 cells" in done.stdout
    assert len(read_record(tmp_path / "a b%j" / "merged.jsonl").cells) == 3
    assert "shard 2/2" in (tmp_path / "a b%j" / "shard-2.log").read_text()
    assert [run("a b%j", sweep).returncode, run("other", "absent.yaml").returncode] == [2, 3]
