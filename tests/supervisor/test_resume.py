import json
import shutil
import signal

import pytest

from mkbench.record.reader import read_record
from tests.support import FAMILIES, mkbench, run_here, start, wait_for_text

CPU = ("--device", "cpu")
SWEEP = "family: ./paced\nshapes: [{n: [8, 16, 4]}]\nregimes: [chain, single]\n"


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A run that was killed in its second shape."""
    folder = tmp_path_factory.mktemp("killed")
    shutil.copytree(FAMILIES / "paced", folder / "paced")
    (folder / "paced" / "table.json").write_text("1")
    with (folder / "paced" / "family.py").open("a") as family:
        family.write('Path(__file__).with_name("table.json").read_text()\n')
    (folder / "s.yaml").write_text(SWEEP)
    (folder / "stall").touch()
    run = start(folder, "sweep", "s.yaml", *CPU)
    wait_for_text(folder / "stalled", run)
    run.send_signal(signal.SIGKILL)
    run.communicate()
    (folder / "stall").unlink()
    return folder


@pytest.fixture
def record(killed, tmp_path):
    shutil.copytree(killed, tmp_path, dirs_exist_ok=True)
    (path,) = (tmp_path / "results").iterdir()
    return path


@pytest.fixture
def cut(tmp_path):
    """The same as `record`, but from this process, so that a run here has the same code hashes."""
    shutil.copytree(FAMILIES / "paced", tmp_path / "paced")
    (tmp_path / "s.yaml").write_text(SWEEP)
    path = tmp_path / run_here(tmp_path, "sweep", "s.yaml", *CPU, "--json").json["record"]
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    return path


def add_half_a_shape(record, **changes):
    lines = [json.loads(line) for line in record.read_text().splitlines()]
    with record.open("a") as file:
        for line in lines[1 : 3 if changes else 2]:
            print(
                json.dumps(line | dict(shape=dict(n=16), samples_us=[1234.5]) | changes), file=file
            )
        file.write('{"kind":"cell","fam')


def test_whole_shapes_stay_and_an_unfinished_one_is_timed_again(tmp_path, record):
    before = read_record(record)
    add_half_a_shape(record)
    resumed = mkbench(tmp_path, "sweep", "--resume", "s.yaml", *CPU)
    after = read_record(record)
    assert resumed.code == 0 and after.complete
    assert after.cells[:2] == before.cells and after.run == before.run
    assert [cell.shape["n"] for cell in after.cells] == [8, 8, 16, 16, 4, 4]
    assert "1234.5" not in record.read_text()
    assert [*record.parent.iterdir()] == [record]


def test_a_failure_is_not_washed_out(cli, tmp_path, cut):
    add_half_a_shape(cut, status="wrong", samples_us=[], detail="once in a while")
    resumed = cli("sweep", "s.yaml", "--resume", cut, "--out", "r.jsonl", *CPU)
    assert resumed.code == 1 and "once in a while" in resumed.out
    assert read_record(tmp_path / "r.jsonl").complete and not cut.exists()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("paced/pace.py", "FACTOR", "SPARE = 1\nFACTOR", "the code changed (pace.py)"),
        ("s.yaml", "16", "32", "the sweep's shapes changed"),
        (None, '"card":"', '"card":"0', "the GPU has changed"),
        (None, '"torch":"', '"torch":"0', "torch changed from 0"),
    ],
)
def test_a_change_is_refused_and_the_record_is_untouched(cli, tmp_path, cut, file, old, new, cause):
    edit(tmp_path / file if file else cut, old, new)
    before = cut.read_bytes()
    refused = cli("sweep", "s.yaml", "--resume", *CPU)
    assert refused.code == 2 and cause in refused.err
    assert cut.read_bytes() == before


def test_a_file_that_the_family_opens_counts_as_code(real_cli, tmp_path, record):
    edit(tmp_path / "paced" / "table.json", "1", "2")
    before = record.read_bytes()
    refused = real_cli("sweep", "s.yaml", "--resume", *CPU)
    assert refused.code == 2 and "the code changed (table.json)" in refused.err
    assert record.read_bytes() == before


def test_an_edited_header_outside_the_family_is_a_change(cli, tmp_path):
    family = shutil.copytree(FAMILIES / "rowsum", tmp_path / "rowsum")
    edit(family / "rowsum.cu", "__global__", '#include "../start.cuh"\n__global__')
    edit(family / "rowsum.cu", "0.f", "kStart")
    for start_value, code in (("0", 0), ("0", 0), ("1", 2)):
        (tmp_path / "start.cuh").write_text(f"constexpr float kStart = {start_value};")
        again = ["--resume"] * (tmp_path / "r.jsonl").exists()
        assert cli("exact", family, "--out", "r.jsonl", *again, *CPU).code == code


def test_with_nothing_to_resume(cli):
    refused = cli("sweep", "ksr", "--resume")
    assert refused.code == 2 and "no interrupted record of ksr" in refused.err
