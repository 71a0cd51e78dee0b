"""The HTML page in a real browser, and names that hold markup in every output."""

import base64
import csv
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mkbench.judge.night import Night, SweepOutcome
from mkbench.judge.runs import compare_runs
from mkbench.judge.verdict import judge
from mkbench.record.reader import read_record
from mkbench.record.writer import record_text
from mkbench.report.html import html_report
from mkbench.report.junit import junit
from mkbench.report.markdown import markdown
from mkbench.report.night import night_blocks
from mkbench.report.page import Page, plain
from tests.report.rendered import NAME, opened, texts_in
from tests.support import KSR_RECORD, RECORDS

STAMPS_RECORD = RECORDS / "stamps.jsonl"
CHARTS = ["Time against ksr", "Distance to the floor", "History", "Stamp timelines"]


def test_the_report_opens_offline_with_every_chart(cli, tmp_path, browser):
    older = KSR_RECORD.read_text().replace('"started":"20', '"started":"19', 1)
    (tmp_path / "older.jsonl").write_text(older)
    assert cli("report", KSR_RECORD, "older.jsonl", STAMPS_RECORD).code == 0
    page = opened(browser, tmp_path / "report.html")
    assert page.evaluate("[...document.images].map(image => image.alt.split('.')[0])") == CHARTS
    assert page.locator(".index .badge").all_inner_texts() == ["PASS", "PASS"]
    assert read_record(KSR_RECORD).run.started in page.locator(".index").inner_text()
    first = {c.lane: c.median_us for c in read_record(KSR_RECORD).cells[:27] if c.regime == "chain"}
    grid_row = page.locator("details[open] tr").nth(1).inner_text().split()
    assert (grid_row[0], grid_row[-1]) == ("8:6416:4096", f"{first['cublas'] / first['v1']:.2f}")
    page.set_viewport_size(dict(width=400, height=800))
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_stamps_show_the_marks_of_every_shapes_path(cli, tmp_path):
    record = read_record(STAMPS_RECORD)
    paths = (["entry", "exit"], ["entry", "one", "two", "exit"], ["entry", "two", "other", "exit"])
    marks = [{mark: float(path.index(mark)) for mark in sorted(path)} for path in paths]
    stamps = [replace(record.stamps[0], marks_us=each) for each in marks]
    (tmp_path / "paths.jsonl").write_text(record_text(replace(record, readings=stamps)))
    header = next(line for line in cli("show", "paths.jsonl").out.splitlines() if "entry" in line)
    assert header.split()[1:6] == ["entry", "one", "two", "other", "exit"]


@pytest.fixture
def marked_up(tmp_path):
    """The stored record, with NAME as its sweep, GPU, baseline and a wrong cell's detail."""
    text = KSR_RECORD.read_text().replace('"name":"ksr"', '"name":"v1"')
    quoted = '"' + NAME.replace("\\", "\\\\") + '"'
    path = tmp_path / "named.jsonl"
    path.write_text(text.replace('"v1"', quoted).replace('"NVIDIA H100 80GB HBM3"', quoted))
    record = read_record(path)
    wrong = replace(record.cells[-2], status="wrong", samples_us=[], detail=NAME + "\x00\x1b\ud800")
    path.write_text(
        record_text(replace(record, cells=(*record.cells[:-2], wrong, record.cells[-1])))
    )
    return path


def night_of(path):
    record = read_record(path)
    outcome = SweepOutcome(
        NAME, None, record, compare_runs(record, record), [*judge(record).problems]
    )
    return Night(started="2026-01-01T00:00:00Z", sweeps=[outcome], notes=[NAME])


def test_names_stay_text_in_html_and_its_charts(tmp_path, browser, marked_up):
    path = tmp_path / "page.html"
    path.write_text(html_report([read_record(marked_up)], night_of(marked_up)), encoding="utf-8")
    page = opened(browser, path)
    assert page.locator("section h2").inner_text() == f"sweep {NAME} FAIL"
    sources = page.evaluate("[...document.images].map(image => image.src)")
    assert len(sources) == 2
    assert NAME in ElementTree.fromstring(base64.b64decode(sources[0].split(",")[1])).itertext()


def test_names_stay_text_in_junit_and_the_summary(marked_up):
    root = ElementTree.fromstring(junit(night_of(marked_up)))
    assert [suite.get("name") for suite in root] == ["nightly", NAME]
    assert NAME in root[1].find(".//failure").text
    assert NAME in texts_in(markdown(night_blocks(night_of(marked_up))))


def test_show_writes_csv_and_markdown_in_which_names_stay_text(cli, tmp_path, marked_up):
    result = cli("show", marked_up, "--csv", "cells.csv", "--markdown", "tables.md")
    assert result.code == 1 and NAME in result.out
    texts = texts_in((tmp_path / "tables.md").read_text())
    assert NAME in texts and texts[-1] == result.last_line
    with (tmp_path / "cells.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    cells = read_record(marked_up).cells
    assert len(rows) == len(cells)
    assert {row["lane"] for row in rows} == {f"'{NAME}", "v2", "cublas", "floor"}
    assert sum(float(row["median_us"] or 0) for row in rows) == pytest.approx(
        sum(cell.median_us or 0 for cell in cells)
    )
    assert {row["ksr"] for row in rows if row["auto_pick"] == "True"} <= set("123468")


@given(st.text(st.sampled_from([*"\\`*_[]()<>|&~#!$@:-+=.1 a\n;", "\x1b"]), min_size=1))
def test_any_text_survives_markdown(text):
    page = Page()
    page.note(text)
    page.heading(text)
    page.table([text], [[text]])
    wanted = plain(text).strip()
    assert not wanted or texts_in(markdown(page)) == [wanted] * 4


@pytest.mark.parametrize(
    "command", [["show", "--csv"], ["show", "--markdown"], ["show", "--chart"], ["report", "--out"]]
)
def test_no_output_replaces_a_record(cli, tmp_path, command):
    shutil.copy(KSR_RECORD, tmp_path / "kept.jsonl")
    result = cli(*command, "kept.jsonl", KSR_RECORD)
    assert result.code == 2 and "so it is not replaced" in result.err
    assert (tmp_path / "kept.jsonl").read_bytes() == KSR_RECORD.read_bytes()


def test_the_chart_names_each_lane_as_text_and_needs_timed_cells(cli, tmp_path, marked_up):
    cli("show", marked_up, "--chart", "lanes.svg")
    texts = {
        text.strip() for text in ElementTree.parse(tmp_path / "lanes.svg").getroot().itertext()
    }
    assert {"v2", "cublas", "8:6416:4096"} <= texts
    assert any(text.startswith(NAME[:12]) for text in texts)
    refused = cli("show", STAMPS_RECORD, "--chart", "none.svg")
    assert refused.code == 2 and "no served cell" in refused.err
    assert not (tmp_path / "none.svg").exists()
