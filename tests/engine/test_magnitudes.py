import shlex

import pytest

from tests.support import FAMILIES, mkbench, run_here, write_sweep

FAMILY = FAMILIES / "narrowing"
SCALED = ("--magnitudes", "--device", "cpu")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("magnitudes")


@pytest.fixture(scope="module")
def loud(folder):
    """Every lane, on inputs that f16 cannot hold even as they are."""
    shape = ("--shape", "magnitude=91000")
    return mkbench(
        folder, "exact", FAMILY, *SCALED, *shape, "--out", "loud.jsonl", OMP_NUM_THREADS="1"
    )


@pytest.fixture(scope="module")
def lanes(folder, loud):
    return {
        each["lane"]: each
        for each in run_here(folder, "show", "loud.jsonl", "--json").json["magnitudes"]
    }


def ends(lane):
    return [(each["low"], each["high"]) for each in lane["ranges"]]


def test_each_way_of_narrowing_has_its_range(lanes):
    assert ends(lanes["by_row"]) == [(1e-30, 1e30)]
    ((low, high),), ((prescaled_low, prescaled_high),) = (
        ends(lanes["raw"]),
        ends(lanes["prescaled"]),
    )
    assert (high, prescaled_high) == (6.5e4, 4.1e6)
    assert 1e-6 < low < 1e-3 and 10 * low < prescaled_low < 1e-1
    (raw,) = lanes["raw"]["ranges"]
    assert raw["above"][0] in ("6.6e4: infinity", "6.6e4: NaN")
    assert "lost bits, nmse" in raw["below"][0] and raw["below"][1] == "1e-8: zeros"
    assert ends(lanes["holed"]) == [(1e-30, 3e7), (3.1e9, 1e30)]
    assert lanes["by_row"]["own_magnitude"] == 91136
    assert lanes["by_row"]["nmse"] < 1e-10 and lanes["raw"]["nmse"] is None
    assert all(0 < point["nmse"] < 1e-10 for point in lanes["by_row"]["points"])


@pytest.mark.parametrize(
    ("lane", "side", "said", "status"),
    [
        ("guarded", "above", "6.6e4: unsupported", "ok"),
        ("raises", "above", "1.1e6: error", "error"),
        ("f16_output", "above", "not judged, answer overflows", "ok"),
        ("f16_output", "below", "not judged, answer underflows", "ok"),
        ("fixed_atol", "below", "not judged, check passes zeros", "wrong"),
        ("modest", "above", "1e11: not judged, reference refuses", "ok"),
        ("fp32_reference", "above", "1e19: not judged, answer overflows", "ok"),
    ],
)
def test_what_is_neither_right_nor_wrong(lanes, lane, side, said, status):
    assert said in lanes[lane]["ranges"][0][side][0] and lanes[lane]["status"] == status


def test_other_lanes_are_reported_and_fail_nothing(folder, loud, lanes):
    assert loud.code == 0 and loud.last_line.startswith("VERDICT: CPU ONLY - by_row is right")
    assert (lanes["crashes"]["status"], lanes["unbuildable"]["status"]) == ("fault", "error")
    assert "while launching at magnitude 1e7" in loud.out
    assert "blind: not judged, check passes NaN" in loud.out
    assert "warning: fixed_atol:" in loud.out and "x does not fit f16" in loud.out
    assert max(map(len, loud.out.partition("A magnitude is")[0].splitlines())) <= 100
    assert loud.err.count("repacking") < 10
    tables = loud.out.partition("rerun:")[0]
    assert run_here(folder, "show", "loud.jsonl").out.startswith(tables)


def test_other_commands_read_the_record(folder, loud):
    assert run_here(folder, "report", "loud.jsonl").code == 0
    assert "6.5e4" in (folder / "report.html").read_text()
    assert run_here(folder, "compare", "loud.jsonl", "loud.jsonl").code == 3
    (folder / "bad.jsonl").write_text((folder / "loud.jsonl").read_text().replace('"zeros"', "0"))
    assert "got `int` - at `$.points" in run_here(folder, "show", "bad.jsonl").err


def test_the_served_lane_fails_where_it_first_goes_wrong(folder, loud):
    text = (folder / "loud.jsonl").read_text().replace('"served":"by_row"', '"served":"raw"')
    (folder / "raw.jsonl").write_text(text.replace("[1e-30,1e+30]", "[1e-30,1e+31]"))
    result = run_here(folder, "show", "raw.jsonl", "--json")
    assert result.code == 1 and "and from 6.6e4 up" in result.json["reason"]
    (problem,) = result.json["problems"]
    assert {"exact", "--magnitudes", "1e-30:1e+31"} <= {*shlex.split(problem["rerun"])}


def test_a_window_in_shards_that_are_resumed_and_merged(cli, tmp_path):
    shapes = [dict(magnitude=91000, dtype="bfloat16"), dict(magnitude=1, dtype="float16")]
    sections = dict(lanes=dict(raw=dict(unused=[1, 2])), exact=dict(shapes=[dict(k=3)]))
    sweep = write_sweep(tmp_path, "narrowing", shapes=shapes, served="raw", **sections)
    command = ("exact", sweep, *SCALED, "--span", "0.5:65504")
    assert cli(*command, "--shard", "1/2", "--out", "1.jsonl").code == 0
    header = (tmp_path / "1.jsonl").read_text().splitlines(keepends=True)[0]
    (tmp_path / "2.jsonl").write_text(header.replace('"index":1', '"index":2'))
    assert cli(*command, "--shard", "2/2", "--resume", "2.jsonl").code == 0
    merged = cli("merge", "1.jsonl", "2.jsonl")
    assert merged.code == 0 and "from 0.5 to 6.5504e4, on 2 shapes" in merged.last_line
    assert "unused=1" in merged.out and "unused=2" not in merged.out


@pytest.mark.parametrize(
    ("options", "variables", "said"),
    [
        (("--magnitudes",), dict(ACTIVATIONS=""), 'as in activations=("x",)'),
        (("--magnitudes",), dict(ACTIVATIONS="xx"), "unknown float input 'xx'"),
        (("--magnitudes", "--repeat", 3), {}, "does not go with --repeat"),
        (("--magnitudes", "--sanitize"), {}, "does not go with --sanitize"),
        (("--span", "1:2"), {}, "--span goes with --magnitudes"),
    ],
)
def test_bad_usage_is_refused_before_a_gpu_is_looked_for(cli, options, variables, said):
    result = cli("exact", FAMILY, *options, **variables)
    assert result.code == 2 and said in result.err
