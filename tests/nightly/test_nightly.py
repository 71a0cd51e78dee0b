"""Whole nights on the CPU, in a local repository."""

import json
import resource
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from mkbench.record.reader import read_record
from tests.repository import Repository, paced_project
from tests.support import MKBENCH, environment, run_here, start, wait_for_text

NIGHTLY = ("nightly", "pace.yaml", "--device", "cpu")
BASELINE = "results/nightly/baselines/cpu/pace.jsonl"
LATEST = "results/nightly/latest"


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accepted")
    _, commit = paced_project(folder)
    return folder, commit, run_here(folder, *NIGHTLY, "--accept")


@pytest.fixture
def project(first_night, tmp_path):
    """A copy, with its baseline. No test but one that accepts may change a record in it."""
    shutil.copytree(first_night[0], tmp_path, symlinks=True, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.rglob("nights/*/*.jsonl")}
    yield Repository(tmp_path)
    assert before and before == {path: path.read_bytes() for path in before}


def junit(folder):
    return ElementTree.parse(folder / LATEST / "junit.xml").getroot()


def records(folder):
    return sorted(path.name.split(".")[1] for path in (folder / LATEST).glob("*.jsonl"))


def test_a_clean_night_is_accepted_and_writes_its_files(first_night):
    folder, commit, result = first_night
    assert result.code == 0
    assert result.last_line.startswith(f"VERDICT: PASS at {commit} - 4 cells right in 1 sweep")
    assert result.last_line.endswith("accepted as the baseline (CPU ONLY)")
    assert records(folder) == ["exact", "sweep"]
    assert read_record(folder / BASELINE) == read_record(folder / LATEST / "pace.sweep.jsonl")
    assert [junit(folder).get(name) for name in ("tests", "failures", "errors")] == ["6", "0", "0"]
    assert f"VERDICT: PASS at {commit}" in (folder / LATEST / "summary.md").read_text()
    assert commit in (folder / LATEST / "report.html").read_text()


def test_a_slower_commit_is_measured_again_fails_and_is_accepted_only_on_purpose(cli, project):
    folder, commit = project.folder, project.commit_paced(ms=10)
    baseline = (folder / BASELINE).read_bytes()
    result = cli(*NIGHTLY, "--accept")
    assert result.code == 1
    assert result.last_line.startswith(f"VERDICT: FAIL at {commit} - pace: sleeps at ")
    assert records(folder) == ["again-1", "again-2", "exact", "sweep"]
    failed = [case.get("name") for case in junit(folder).iterfind(".//testcase[failure]")]
    assert failed == ["verdict", "sleeps at 8", "sleeps at 16"]
    assert "needs --accept-slower" in result.out and (folder / BASELINE).read_bytes() == baseline
    assert "History" in (folder / LATEST / "report.html").read_text()
    assert cli(*NIGHTLY, "--accept-slower").code == 0
    assert read_record(folder / BASELINE).run.git == dict(commit=commit, dirty=False)


def test_a_slowdown_that_does_not_repeat_is_not_reported(cli, project):
    (project.folder / "paces").write_text("1 10 1")
    result = cli(*NIGHTLY)
    assert result.code == 0 and "none slower than the accepted baseline" in result.last_line
    assert "Measured again, and not slower each time" in result.out
    assert records(project.folder) == ["again-1", "exact", "sweep"]


def test_a_wrong_commit_is_never_accepted(cli, project):
    project.commit_paced(factor=3)
    found = cli(*NIGHTLY, "--accept-slower", "--json").json
    assert (found["verdict"], found["exit_code"], found["accepted"]) == ("FAIL", 1, False)
    assert "sleeps at 8: wrong" in found["reason"]


def test_changes_are_named_and_cannot_be_accepted(cli, project):
    (project.folder / "paced" / "pace.py").write_text("MS = 0.5\nFACTOR = 2\n")
    assert "(with uncommitted changes)" in cli(*NIGHTLY).last_line
    refused = cli(*NIGHTLY, "--accept")
    assert refused.code == 2 and "VERDICT: NOT JUDGED" in refused.last_line


def test_a_damaged_baseline_is_not_a_pass(cli, project):
    (project.folder / BASELINE).write_text("damaged\n")
    result = cli(*NIGHTLY)
    assert result.code == 3 and "its baseline cannot be read" in result.last_line


def test_two_runners_take_turns(cli, project):
    folder = project.folder
    (folder / BASELINE).unlink()  # these two are timed by the real clock
    (folder / "stall").touch()
    first = start(folder, *NIGHTLY)
    wait_for_text(folder / "stalled", first)
    impatient = cli("exact", "pace.yaml", "--device", "cpu", "--wait", 0.5)
    assert impatient.code == 3
    assert f"still held by process {first.pid} " in impatient.last_line
    assert "mkbench nightly pace.yaml" in impatient.last_line
    second = start(folder, *NIGHTLY)
    assert any(f"held by process {first.pid} " in line for line in second.stderr)
    (folder / "stall").unlink()
    ends = [each.communicate(timeout=120)[0] for each in (first, second)]
    assert [first.returncode, second.returncode] == [0, 0], ends
    _, one, two = sorted((folder / "results/nightly/nights").glob("2*"))
    last, next_ = one / "pace.sweep.jsonl", two / "pace.exact.jsonl"
    assert last.stat().st_mtime < next_.stat().st_mtime


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_frees_the_lock_spares_the_baseline_and_leaves_no_pass(cli, project, stop):
    folder, baseline = project.folder, (project.folder / BASELINE).read_bytes()
    (folder / "stall").touch()
    night = start(folder, *NIGHTLY, "--accept")
    wait_for_text(folder / "stalled", night)
    night.send_signal(stop)
    night.communicate(timeout=60)
    (folder / "stall").unlink()
    assert night.returncode == (3 if stop == signal.SIGTERM else -stop)
    assert (folder / BASELINE).read_bytes() == baseline
    assert (folder / LATEST / "summary.md").read_text().startswith("VERDICT: NOT JUDGED at")
    assert int(junit(folder).get("errors")) > 0
    assert len(read_record(folder / LATEST / "pace.exact.jsonl").cells) == 1
    assert cli("exact", "pace.yaml", "--device", "cpu", "--wait", 0).code == 0


def test_a_killed_run_spares_the_record_that_it_was_to_replace(cli, project):
    folder, baseline = project.folder, (project.folder / BASELINE).read_bytes()
    command = ("sweep", "pace.yaml", "--device", "cpu", "--out", BASELINE)
    (folder / "stall").touch()
    run = start(folder, *command)
    wait_for_text(folder / "stalled", run)
    run.kill()
    run.communicate(timeout=60)
    (folder / "stall").unlink()
    assert (folder / BASELINE).read_bytes() == baseline
    (partial,) = (folder / BASELINE).parent.glob("pace-*.jsonl")
    assert len(read_record(partial).cells) == 1
    assert cli(*command).code == 0 and (folder / BASELINE).read_bytes() != baseline


def test_the_budget_ends_a_night_and_blames_no_cell(real_cli, project):
    (project.folder / "stall").touch()
    result = real_cli(*NIGHTLY, "--budget", 6)
    assert result.code == 3 and "the time budget of 6 s is spent" in result.last_line


def test_an_unwritable_folder_is_not_judged(cli, project):
    result = cli(*NIGHTLY, "--dir", "pace.yaml/nights")
    assert result.code == 3 and "cannot write pace.yaml/nights" in result.last_line


def test_a_full_disk_is_not_judged_and_spares_the_baseline(project):
    """The limit lets the first line of a record through, and not the whole."""
    baseline = (project.folder / BASELINE).read_bytes()
    limit = len(baseline.partition(b"\n")[0]) + 100
    done = subprocess.run(
        [*MKBENCH, *NIGHTLY, "--accept"],
        cwd=project.folder,
        env=environment(PYTHONDONTWRITEBYTECODE="1"),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert done.returncode == 3 and "Traceback" not in done.stderr
    assert "pace.exact.jsonl: File too large" in done.stdout
    assert (project.folder / BASELINE).read_bytes() == baseline
    assert not list(project.folder.rglob("*.tmp"))
    assert "VERDICT: PASS" not in "".join(
        p.read_text() for p in project.folder.glob(f"{LATEST}/*.md")
    )


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["pace.yaml"], 3, "no GPU"),
        (["absent.yaml"], 2, "no such sweep file"),
        (["pace.yaml", "./pace.yaml"], 2, "would share one baseline"),
    ],
)
def test_a_night_that_cannot_start_says_so_in_its_files(cli, project, arguments, code, said):
    result = cli("nightly", *arguments, CUDA_VISIBLE_DEVICES="")
    assert result.code == code and result.last_line.startswith("VERDICT: NOT JUDGED at ")
    assert said in result.last_line and said in junit(project.folder).find(".//error").text


def test_a_pinned_family_is_tied_to_its_commit_and_its_pin_is_checked(cli, tmp_path):
    upstream = Repository(tmp_path / "upstream")
    pinned = upstream.commit_paced()
    upstream.commit_paced(ms=3)
    upstream.pin(tmp_path / "k.config", pinned, "paced")
    upstream.pin(tmp_path / "other.config", "1" * 40)
    (tmp_path / "pace.yaml").write_text(json.dumps(dict(family="k.config", shapes=[dict(n=8)])))
    result = cli(*NIGHTLY, "--pin", "other.config", MKBENCH_CACHE=str(tmp_path / "cache"))
    assert result.last_line.startswith(f"VERDICT: FAIL at {pinned} - other.config: commit 1111")
    assert "is on trunk, 1 commit behind" in result.out and "pace: PASS" in result.out


@pytest.mark.parametrize("name", ["loose.yaml", "helper.py"])
def test_a_sweep_or_code_that_is_not_committed_cannot_be_accepted(cli, project, name):
    shutil.copy(project.folder / "pace.yaml", project.folder / name)
    sweep = name if name.endswith("yaml") else "pace.yaml"
    assert "uncommitted changes" in cli("nightly", sweep, "--device", "cpu", "--accept").last_line


def test_a_commit_during_a_run_leaves_it_unjudged(project):
    (project.folder / "stall").touch()
    run = start(project.folder, "exact", "pace.yaml", "--device", "cpu")
    wait_for_text(project.folder / "stalled", run)
    project.commit_paced(ms=3)
    (project.folder / "stall").unlink()
    assert "paced/pace.py changed during the run" in run.communicate(timeout=60)[1]
    assert run.returncode == 3


def test_another_familys_baseline_is_not_replaced(cli, project):
    baseline = project.folder / BASELINE
    baseline.write_text(other := baseline.read_text().replace('"paced"', '"other"'))
    assert "is of other; rename the sweep" in cli(*NIGHTLY, "--accept-slower").last_line
    assert baseline.read_text() == other


def test_a_cell_that_is_slow_only_when_measured_again_does_not_become_the_baseline(cli, project):
    lanes = "lanes: {sleeps: {turn: [0, 1]}}"
    project.commit(
        {"pace.yaml": f"family: ./paced\nshapes: [{{n: 8}}]\nregimes: [single]\n{lanes}"}
    )
    (project.folder / "paces").write_text("2,2 2,2" + " 2,2 2,10 10,2 2,10")
    assert cli(*NIGHTLY, "--accept").code == 0
    result = cli(*NIGHTLY, "--accept")
    assert result.code == 3 and "vary too much" in result.last_line
    assert {cell.median_us for cell in read_record(project.folder / BASELINE).cells} == {2001}
