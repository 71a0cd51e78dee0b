"""What the released commit stored, or its users wrote, opens whole."""

import json
from dataclasses import replace

import pytest

from mkbench import tuned
from mkbench.paths import builtin_sweeps
from mkbench.pins.pin import read_pin
from mkbench.record.reader import read_record
from mkbench.record.writer import record_text
from mkbench.spec.gpu import NOMINAL
from tests.released import RELEASED, frozen
from tests.released.surface import outlines, sweep_of

RECORDS = sorted([*RELEASED.glob("records/*"), *RELEASED.glob("nightly/[bn]*/*/*.jsonl")])


def holds(whole, part):
    """Say whether every value in one JSON document is at the same place in another."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], each) for key, each in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
def test_a_record_loses_nothing_on_being_read_and_written(path):
    def by_kind(text):
        return sorted(map(json.loads, text.splitlines()), key=lambda line: line["kind"])

    written = by_kind(record_text(read_record(path)))
    for new, old in zip(written, by_kind(path.read_text()), strict=True):
        assert holds(new, old), old


def test_the_sweep_files_ask_for_the_same_cells_and_their_names_are_still_shipped():
    families = outlines()
    found = {path.stem: sweep_of(path, families) for path in RELEASED.glob("sweeps/*.yaml")}
    assert found == frozen("sweeps.json") and found.keys() <= builtin_sweeps().keys()


def test_a_pin():
    pin = read_pin(RELEASED / "upstream.config")
    assert (pin.repo, pin.paths) == ("https://example.com/team/kernels.git", ("gemm", "include"))
    assert pin.sha == "0123456789abcdef0123456789abcdef01234567"


def test_a_table_of_winners_gives_every_row_and_takes_new_ones(cli, files):
    stored = frozen("winners.json")
    assert cli("tune", "records/sweep.jsonl", "--table", "winners.json").code == 0
    assert holds(json.loads((files / "winners.json").read_text()), stored)
    for row in stored["rows"]:
        gpu = replace(NOMINAL["sm_90a"], name=row["gpu"], sms=row["sms"])
        assert tuned(RELEASED / "winners.json", gpu, **row["shape"]) == row["knobs"]


def test_a_night_of_the_starter_family_meets_the_stored_baseline_and_history(cli, files):
    (earlier,) = files.glob("nightly/nights/*/starter.sweep.jsonl")
    earlier.write_text(earlier.read_text().replace('"started":"20', '"started":"19'))

    found = cli("nightly", "starter", "--device", "cpu", "--dir", "nightly", "--json").json
    assert found["exit_code"] == 0 and "11 cells right" in found["reason"]
    assert "none slower than the accepted baseline" in found["reason"]
    night = files / "nightly" / "latest"
    assert night.resolve() == (files / found["folder"]).resolve() != earlier.parent
    stored = {path.name for path in earlier.parent.iterdir()}
    assert stored | {"junit.xml", "summary.md", "report.html"} <= {p.name for p in night.iterdir()}
    assert "History" in (night / "report.html").read_text()
