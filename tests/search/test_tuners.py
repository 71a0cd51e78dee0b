"""The tool that sets a search beside other autotuners, on a lane whose time its knobs set."""

import json

import msgspec
import pytest

from mkbench.record.reader import read_record
from mkbench.spec.space import Space
from tests.support import FAMILIES, run_here, write_sweep
from tools.tuners.__main__ import main
from tools.tuners.contest import Contest, Rival
from tools.tuners.replay import launched, replay

CPU = ("--device", "cpu")


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    """Has all that needs a GPU, from the CPU. The rival's winner takes twice the best time."""
    folder = tmp_path_factory.mktemp("tuners")
    made = Contest("tiled_sgemm", folder, "cpu")
    lanes = dict(slope=dict(tile="16..512*2", stages="1..4"))
    sweep = write_sweep(folder, "hills", shapes=["64"], lanes=lanes)
    for kind in ("search", "exhaustive"):
        run_here(folder, "search", sweep, *CPU, "--out", made.record(kind))
    rival = Rival("another", seconds=7, tried=9, compiled=4, winner=dict(tile=32, stages=3))
    made.rival_file.write_bytes(msgspec.json.encode(rival))
    (file := folder / "winners.json").write_text(
        json.dumps(made.sweep_of_winners(FAMILIES / "hills"))
    )
    run_here(folder, "sweep", file, *CPU, "--out", made.record("winners"))
    return made


def test_a_replay_knows_only_what_it_has_tried(contest):
    space = Space.of(read_record(contest.record("exhaustive")).run.sweep)
    known = contest.outcome("exhaustive").attempts
    assert len(launched(known)) == 6 * 4 - 2  # 512 has no room for 3 or 4 stages
    assert replay(space, known, tries=1, seed=1) == pytest.approx(3 * 1.2, rel=0.01)  # the default
    assert replay(space, known, len(launched(known)), seed=1) == 1


def test_it_makes_only_what_is_missing_and_compares_the_winners(contest, capsys):
    assert main(["--only", contest.example, "--folder", str(contest.folder), "--card", "cpu"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert said.count("Made ") == 1 and "4 of 4 searches came within 2%" in said
    assert "| another | tile=32 stages=3 | 7 | 9 (5 cached) | 2000 | 2.000 |" in said
    assert "| `mkbench search` | tile=64 stages=3 |" in said and "| 22 | 1000 | 1.000 |" in said
