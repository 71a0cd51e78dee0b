"""The torch lane and faulty ones, through the real command line and worker."""

import pytest

from tests.support import run_here, write_sweep

CAUGHT_BY = {
    "trusts_the_hint": "a hint of zeros",
    "drops_candidates": "tied scores",
    "flushes": "tiny scores",
    "pads_with_minus_infinity": "masked scores",
    "trusts_lengths": "lengths out of range",
    "pads_with_zeros": "lack their padding",
    "whole_width": "ragged rows",
    "drops_a_tail": "select other values",
}


def test_the_torch_lane_is_right_for_every_type_and_k(cli, tmp_path):
    shapes = [
        dict(rows=3, n=2049, k=2048),
        dict(rows=4, n=1500, dtype="bf16", width=4096, next_n=2, compress_ratio=4),
        dict(rows=3, n=2000, k=512, dtype="fp16", scores="nan", ragged=True, next_n=3),
        dict(rows=1, n=1),
    ]
    sweep = write_sweep(tmp_path, "topk", shapes=shapes, lanes=["torch"], served="torch")
    found = cli("exact", sweep, "--device", "cpu", "--json").json
    assert [(cell["status"], cell["detail"]) for cell in found["cells"]] == [("ok", None)] * 4


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    folder = tmp_path_factory.mktemp("selecting")
    lanes = ["torch", "last_of_ties", *CAUGHT_BY]
    sweep = write_sweep(folder, "selecting", shapes=["3:4000:512"], lanes=lanes, served="torch")
    found = run_here(folder, "exact", sweep, "--lane", "all", "--device", "cpu", "--json").json
    return {cell["lane"]: cell for cell in found["cells"]}


def test_a_lane_may_break_ties_its_own_way(cells):
    assert cells["last_of_ties"]["status"] == cells["torch"]["status"] == "ok"


@pytest.mark.parametrize("lane", CAUGHT_BY)
def test_a_shortcut_is_caught(cells, lane):
    assert cells[lane]["status"] == "wrong" and CAUGHT_BY[lane] in cells[lane]["detail"]
