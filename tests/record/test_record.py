import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mkbench.errors import BadInput
from mkbench.judge.verdict import judge
from mkbench.record.reader import read_record
from mkbench.record.types import Cell, Health, Run
from mkbench.record.writer import RecordWriter
from mkbench.spec.sweep import KnownSlower, Sweep, Variant

VARIANTS = (Variant("v2", dict(ksr="auto", pdl=False)), Variant("v2", dict(ksr=1)))
RUN = Run(
    started="2026-01-01T00:00:00Z",
    sweep=Sweep(
        name="s",
        family="f",
        shapes=(dict(m=8, magnitude=0.5),),
        variants=VARIANTS,
        served="v2",
        defaults=dict(pdl=False),
        baseline=VARIANTS[1],
        regimes=("warm",),
        known_slower=(KnownSlower(dict(m=8), 1.2, "why"),),
    ),
)
BARE_RUN = dict(kind="run", schema=1, started="2026-01-01T00:00:00Z", sweep={}, gpu={})
BARE_CELL = dict(kind="cell", family="f", shape=dict(m=8), lane="v2", knobs=dict(ksr="auto"))
BARE_CELL |= dict(regime="chain", status="ok", detail=None, launches=[], samples_us=[4.1, 4.2])


def write(path):
    writer = RecordWriter(path, RUN)
    for each in VARIANTS:
        subject = dict(family="f", shape=RUN.sweep.shapes[0], lane="v2", knobs=each.knobs)
        writer.add(Cell(**subject, regime="warm", status="ok", samples_us=[1.5] * 20))
    writer.end()
    return writer.close(), writer.path


def read_lines(folder, *lines):
    (folder / "r.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return read_record(folder / "r.jsonl")


def test_what_is_written_reads_back(tmp_path):
    record, path = write(tmp_path / "new" / "r.jsonl")
    assert read_record(path) == record
    assert judge(record).word == "PASS"


@given(st.floats(0, 1))
def test_a_record_cut_anywhere_keeps_its_whole_cells_and_never_passes(tmp_path_factory, share):
    record, path = write(tmp_path_factory.mktemp("cut") / "r.jsonl")
    data = path.read_bytes()
    start = data.index(b"\n") + 1
    kept = data[: start + int(share * (len(data) - start - 2))]
    path.write_bytes(kept)
    cut = read_record(path)
    assert cut.cells == record.cells[: len(cut.cells)]
    assert len(cut.cells) >= kept.count(b"\n") - 1
    assert judge(cut).exit_code == 3


def test_only_the_required_fields_are_needed_and_others_are_passed_over(tmp_path):
    lines = BARE_RUN, BARE_CELL | dict(later=1), dict(kind="later"), dict(kind="end")
    record = read_lines(tmp_path, *lines)
    assert (record.run.sweep.served, record.run.sweep.regimes) == ("v2", ("chain",))
    assert judge(record).word == "PASS"


def test_null_stands_for_a_default(tmp_path):
    nulls = dict(checks=None, points=None, health=dict(sm_mhz=None, repeated_rounds=None))
    record = read_lines(tmp_path, BARE_RUN | dict(git=None, health=None), BARE_CELL | nulls)
    assert (record.run.git, record.cells[0].checks, record.cells[0].health) == ({}, [], Health())


def test_the_baseline_is_not_taken_for_the_served_lane(tmp_path):
    header = BARE_RUN | dict(sweep=dict(baseline="v1"))
    assert (
        read_lines(tmp_path, header, BARE_CELL | dict(lane="v1"), BARE_CELL).run.sweep.served
        == "v2"
    )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "no `run` line"),
        ([BARE_CELL], ":1: .*comes first"),
        ([BARE_RUN | dict(schema=2)], ":1: .*schema 2"),
        ([BARE_RUN | dict(sweep=dict(threshold=7))], ":1: .*threshold"),
        ([BARE_RUN | dict(gpu=dict(sms=float("nan")))], ":1: .*not a JSON object"),
        (
            [BARE_RUN, BARE_CELL | dict(launches=[dict(units="x")])],
            ":2: .*`str` - at .*units",
        ),
        ([BARE_RUN, [1]], ":2: .*not a JSON object"),
        ([BARE_RUN, BARE_RUN], ":2: .*one `run` line"),
        ([BARE_RUN, BARE_CELL | dict(status="fine")], ":2: .*unknown status"),
        ([BARE_RUN, BARE_CELL | dict(status="wrong")], ":2: .*has samples"),
        ([BARE_RUN, BARE_CELL | dict(samples_us=[0])], ":2: .*>= 1e-09 - at .*samples_us"),
        ([BARE_RUN, BARE_CELL | dict(shape=dict(m=[1]))], ":2: .*got `array` - at .*shape"),
        ([BARE_RUN, dict(kind="cell", family="f")], ":2: .*missing required field `shape`"),
        ([BARE_RUN, BARE_CELL | dict(points=[[1, "fine", 0]])], ":2: .*unknown outcome 'fine'"),
        ([BARE_RUN, BARE_CELL | dict(own_point=[0, "right", 0])], ":2: .*> 0.0 - at .*own_point"),
        ([BARE_RUN, BARE_CELL | dict(health=dict(sm_mhz="x"))], ":2: .*got `str` - at .*sm_mhz"),
        ([BARE_RUN | dict(sweep=dict(shard=dict(index=2, of=1)))], ":1: .*I from 1 to N"),
    ],
)
def test_damage_is_named_with_its_line(tmp_path, lines, cause):
    with pytest.raises(BadInput, match=cause):
        read_lines(tmp_path, *lines)


def test_nothing_is_lost_to_a_new_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert write(None)[1] != write(None)[1]
    assert len(list((tmp_path / "results").iterdir())) == 2
    (tmp_path / "sweep.yaml").write_text("family: w4a8")
    with pytest.raises(BadInput, match="not a record"):
        write(tmp_path / "sweep.yaml")
    assert (tmp_path / "sweep.yaml").read_text() == "family: w4a8"
