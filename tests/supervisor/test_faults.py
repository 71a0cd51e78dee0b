"""Faulty lanes through the real command line and worker, on the CPU."""

import re

import pytest

from tests.support import mkbench, run_here, write_sweep

EXPECTED = {
    "torch": ("ok", None),
    "skips_the_last": ("wrong", "unwritten, from [7] on; 1 of 8 elements are out of bounds: first"),
    "one_nan": ("wrong", "'y' has NaN in 1 of 8 elements; 1 of 8 elements are out of bounds"),
    "maximum_with_old_output": ("wrong", "must clear it; in launch 2, 8 of 8 elements"),
    "writes_past_the_end": ("wrong", "it wrote past the end of 'y'"),
    "changes_its_input": ("wrong", "it changed input 'x'"),
    "changes_a_listed_input": ("wrong", "it changed input 'x'"),
    "asserts": ("wrong", "Mismatched elements: 1 / 8"),
    "crashes": ("fault", "killed by SIGSEGV"),
    "keeps_its_first_answer": ("wrong", "checking random data: scratch 'kept' is not re-armed"),
    "jitters": ("wrong", "a race: 10 launches on the same inputs gave 10 hashes"),
    "goes_wrong_when_timed": ("wrong", "timing in chain: scratch 'count' is not re-armed"),
    "strays_once_when_timed": ("wrong", "timing in chain: it wrote past the end"),
    "clamps": ("wrong", "ksr=8 was asked for, and the lane planned ksr=4"),
    "raises": ("error", "FileNotFoundError"),
    "admits_jitter": ("ok", None),
    "triples": ("ok", None),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    lanes = {lane: {} for lane in EXPECTED} | {"clamps": dict(ksr=8)}
    sweep = write_sweep(folder, "toy", shapes=[dict(n=8)], lanes=lanes, regimes=["chain"])
    return mkbench(folder, "sweep", sweep, "--device", "cpu", "--json", "--out", "r.jsonl"), folder


@pytest.mark.parametrize("lane", EXPECTED)
def test_each_lane_ends_as_it_should(run, lane):
    status, detail = EXPECTED[lane]
    (cell,) = (cell for cell in run[0].json["cells"] if cell["lane"] == lane)
    assert cell["status"] == status
    assert detail in cell["detail"] if detail else cell["detail"] is None
    assert bool(cell["samples_us"]) == (status == "ok")


def test_the_run_fails_and_what_the_family_prints_stays_off_standard_output(run):
    assert (run[0].code, run[0].json["verdict"]) == (1, "FAIL")
    assert "a family may print" in run[0].err


def test_the_record_names_the_familys_line_and_no_folder(run):
    record = (run[1] / "r.jsonl").read_text()
    assert "family.py:" in record
    assert "data.bin" in record
    assert not re.search(r"/\w", record)


def test_the_table_says_which_lanes_are_held_to_less(run):
    shown = run_here(run[1], "show", "r.jsonl")
    assert "admits_jitter need not repeat bit for bit." in shown.out
    assert "triples is held to its own reference or check." in shown.out
    assert shown.code == 1
