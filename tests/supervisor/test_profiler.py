"""The parent's side of `profile`, on the CPU, with a script that stands in for ncu."""

import csv
import io
import os
from functools import partial
from pathlib import Path

import pytest

from mkbench.cli.measure import measure
from mkbench.engine.jobs.profile import PROFILE
from mkbench.errors import BadInput
from mkbench.judge.verdict import judge
from mkbench.record.reader import read_record
from mkbench.record.types import Cell
from mkbench.report.record import record_markdown
from mkbench.spec.narrow import one_cell
from mkbench.supervisor.profiler import profile_cell, read_profiles
from tests.local_worker import local_workers
from tests.support import FAMILIES

STALLS = dict(
    selected=1, wait=3, long_scoreboard=9, membar=2, drain=2, misc=2.5, barrier=0.5, gmma=0
)
COLUMNS = {
    "ID": ("", "0"),
    "Kernel Name": ("", "sum(const float *, int)"),
    "dram__bytes.sum.per_second": ("byte/s", "2,500,000,000,000.50"),
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": ("%", "n/a"),
    "gpu__time_duration.sum": ("ns", "4,320"),
    "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum": ("sector", "100"),
    "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum": ("sector", "0"),
    "launch__occupancy_limit_registers": ("block", "4"),
    "launch__occupancy_limit_shared_mem": ("block", "2"),
    "sm__warps_active.avg.pct_of_peak_sustained_active": ("%", "12.34"),
    **{
        f"smsp__average_warps_issue_stalled_{name}_per_issue_active.ratio": ("inst", cycles)
        for name, cycles in STALLS.items()
    },
}
NCU = """#!/bin/bash
cd "$(dirname "$0")"
if [[ " $* " == *" --import "* ]]; then exec cat page; fi
echo "$@" > arguments
while [[ $1 != --export ]]; do shift; done
if [[ -f errors ]]; then cp errors "$4"; exit 1; fi
echo report > "$2"
shift 4
"$@"
"""


@pytest.fixture
def profile(tmp_path, monkeypatch):
    page = io.StringIO("==WARNING== before the table\n")
    page.seek(0, io.SEEK_END)
    csv.writer(page, quoting=csv.QUOTE_ALL).writerows(
        [COLUMNS, *zip(*COLUMNS.values(), strict=True)]
    )
    (tmp_path / "page").write_text(page.getvalue())
    (tmp_path / "ncu").write_text(NCU)
    (tmp_path / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def run(family="rowsum", lanes=("stock",), shapes=(), export=None):
        options = dict(device="cpu", out=tmp_path / "r.jsonl", timeout=60, wait=0, settings=())
        task, target = partial(profile_cell, export), str(FAMILIES / family)
        _, path = measure(
            PROFILE, target, one_cell, lanes=lanes, shapes=shapes, task=task, **options
        )
        return read_record(path)

    with local_workers():
        yield run


def test_the_counters_reach_the_record_and_the_clocks_are_left_alone(profile, tmp_path):
    record = profile(export=tmp_path / "kept.ncu-rep")
    (found,) = record.profiles
    assert (found.duration_us, found.dram_gb_per_s, found.dram_percent) == (4.32, 2500, None)
    assert (found.local_load_bytes, found.local_store_bytes) == (3200, 0)
    text = record_markdown(record, judge(record))
    assert "at most 2, limited by shared mem" in text and "12.3% achieved" in text
    assert "at a barrier | 0.50 | 2.6% |" in text
    assert "gmma" not in text and "selected" not in text
    assert "--clock-control none" in (tmp_path / "arguments").read_text()
    assert (tmp_path / "kept.ncu-rep").read_text() == "report\n"


def test_a_page_that_nsight_compute_wrote():
    """It is the whole raw page for W4A8's v2 at 8:4096:4096, from an H200."""
    page = Path(__file__).with_name("ncu-h200.csv").read_text()
    (found,) = read_profiles(page, Cell(family="w4a8", shape={}, lane="v2", status="ok"))
    assert found.kernel.startswith("void w4a8::v2<w4a8::Config<(int)1, (int)4, ")
    assert (found.duration_us, found.dram_gb_per_s, found.dram_percent) == (7.84, 1215.576, 25.4)
    assert (found.occupancy_percent, found.possible_occupancy_percent) == (11.94, 25)
    assert found.block_limits == dict(barriers=21, blocks=32, registers=2, shared_mem=2, warps=8)
    assert (found.local_load_bytes, found.local_store_bytes) == (0, 0)
    assert (found.stalls["barrier"], found.stalls["long_scoreboard"]) == (2.17, 1.26)
    assert "selected" not in found.stalls and "not_selected" in found.stalls


def test_a_profiler_that_cannot_work_is_no_pass_and_says_why(profile, tmp_path):
    (tmp_path / "errors").write_text("==PROF== Connected\n==ERROR== ERR_NVGPUCTRPERM - no right\n")
    verdict = judge(profile())
    assert verdict.exit_code == 3
    assert "Nsight Compute reports: ERR_NVGPUCTRPERM - no right" in verdict.reason


def test_several_cells_are_refused(profile):
    with pytest.raises(BadInput, match="one cell is needed, so choose one of 4, 6"):
        profile("neighbours", lanes=(), shapes=("4", "6"))


def test_without_the_profiler_it_exits_3(cli):
    if Path("/usr/local/cuda/bin/ncu").exists():
        pytest.skip("ncu is installed where it is always found")
    result = cli("profile", PATH="", CUDA_HOME="", CUDA_PATH="")
    assert (result.code, "profile needs ncu" in result.out) == (3, True)
