import csv

import pytest

from mkbench.report.kernel_names import ShortNames
from tests.trace.made import decode_steps, in_a_row, kernel, look, write


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_gemm_that_is_stuck_behind_another_stream_shows(cli, tmp_path):
    path = write(tmp_path, decode_steps(), "trace.json.gz")
    found = cli("trace", path, "--kernel", "gemm", "--json").json
    assert (found["kernels"], found["steps"], found["main_stream"]) == (36, 6, 7)
    assert found["streams"] == [
        dict(stream=7, kernels=24, kernel_time_us=1302, busy_us=1302, exposed_us=0),
        dict(stream=21, kernels=12, kernel_time_us=1254, busy_us=1254, exposed_us=14),
    ]
    assert [(e["kernel"], e["exposed_us"]) for e in found["exposure"]] == [
        ("collect", 9),
        ("expert", 5),
    ]
    keys = "position median_us gap_us overlap_us predecessor beside grid registers shared_bytes"
    assert [[each[key] for key in keys.split()] for each in found["positions"]] == [
        [1, 18, 1, 13, "embed", "expert", [32, 2, 1], 96, 4096],
        [2, 135, 3, 122, "attention", "expert", [32, 2, 1], 96, 4096],
    ]
    shown = cli("trace", path, "--kernel", "gemm")
    assert shown.code == 0
    assert "Main stream 7: the most kernel time." in shown.out
    assert "2 gemm 7 6 135.00 135.00 135.00 3.00 122.00" in " ".join(shown.out.split())


def test_launches_that_overlap_through_pdl_are_busy_only_once(tmp_path):
    found = look(tmp_path, [kernel("read", t, 12) for t in range(4)], anchor=None, kernels=("r",))
    assert (found.streams[0].kernel_time_us, found.streams[0].busy_us) == (48, 15)
    assert (found.positions[0].gap_us, found.positions[0].overlap_us) == (-11, 0)


@pytest.mark.parametrize(
    ("kernels", "main", "why"),
    [
        ([("gemm", 9, 5), ("ncclDevKernel_AllReduce", 3, 90)], 9, "not counting NCCL"),
        ([("gemm", 9, 5), ("rccl_main_kernel", 3, 90)], 9, "not counting NCCL"),
        ([("gemm", 9, 0), ("ncclKernel", 3, 90)], 9, "not counting NCCL"),
        ([("ncclKernel", 9, 90), ("ncclKernel", 3, 5)], 9, "the most kernel time"),
        ([("a", 28, 5), ("a", 20, 5), ("a", 24, 5)], 20, "the lowest id of 3 that tie"),
    ],
)
def test_the_main_stream(tmp_path, kernels, main, why):
    found = look(tmp_path, [kernel(name, 0, dur, stream) for name, stream, dur in kernels])
    assert found.main_stream == main and why in found.why_main_stream


def test_the_main_stream_can_be_named(cli, tmp_path):
    path = write(tmp_path, decode_steps())
    found = cli("trace", path, "--main-stream", 21, "--anchor", "embed", "--json").json
    assert [each["exposed_us"] for each in found["streams"]] == [22, 0]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--main-stream", 8], "no kernels ran on stream 8; try 7, 21"),
        (["--main-stream", 10**30], "no kernels ran on stream"),
        (["--gpu", 10**30], "no kernels on GPU"),
        (["--kernel", "GEMM"], "case counts, and one is 'gemm'"),
        (["--csv", "trace.json"], "is an input"),
        (["--csv", "trace.json/inside.csv"], "cannot write"),
    ],
)
def test_a_wrong_option_says_what_is_there(cli, tmp_path, options, said):
    before = (path := write(tmp_path, decode_steps())).read_bytes()
    result = cli("trace", path, *options)
    assert result.code == 2 and said in result.err
    assert path.read_bytes() == before


def test_two_traces_pair_up_across_a_new_name_and_new_streams(cli, tmp_path):
    renumbered = decode_steps(4, gemm="gemm_v2", slow=27)
    for event in renumbered:
        event["args"]["stream"] += 140
    paths = write(tmp_path, decode_steps(), "a.json"), write(tmp_path, renumbered, "b.json")
    found = cli("trace", *paths, "--json", "--csv", "pairs.csv").json
    assert [(p["a"], p["b"], p["change_us"]) for p in found["pairs"]] == [
        (n, n, -108 if n == 5 else 0) for n in range(1, 7)
    ]
    row = rows_of(tmp_path / "pairs.csv")[4]
    assert (row["a_kernel"], row["b_kernel"], row["ratio"]) == ("gemm", "gemm_v2", "0.2")
    shown = " ".join(cli("trace", *paths, "--kernel", "gemm").out.split())
    assert "2 gemm -> gemm_v2 135.00 27.00 -108.00 0.200" in shown


def test_a_kernel_in_only_one_trace_shifts_no_other(cli, tmp_path):
    paths = write(tmp_path, in_a_row("acd" * 3), "a"), write(tmp_path, in_a_row("abcd" * 3), "b")
    pairs = cli("trace", *paths, "--json").json["pairs"]
    assert [(p["a"], p["b"]) for p in pairs] == [(1, 1), (2, 3), (3, 4), (None, 2)]


def test_names_stay_text_and_tables_fit(cli, tmp_path):
    names = ["[bold]x[/]", "=1+1", 'a\x1b[31m,"b"\n', "y" * 5000, "y" * 4999 + "z"]
    events = in_a_row(names) + [kernel(name, 0, 1, 9) for name in names]
    result = cli("trace", write(tmp_path, events).name, "--kernel", "", "--csv", "out.csv")
    assert "[bold]x[/]" in result.out and "\x1b" not in result.out
    assert max(map(len, result.out.splitlines())) <= 100
    written = {row["kernel"] for row in rows_of(tmp_path / "out.csv")}
    assert written == {"[bold]x[/]", "'=1+1", 'a [31m,"b" ', *names[3:]}


def test_short_names_keep_what_tells_kernels_apart():
    short = ShortNames()
    names = [
        "void at::native::(anonymous namespace)::softmax_forward<4, float>(float*, int)",
        "void at::native::(anonymous namespace)::softmax_forward<8, float>(float*, int)",
        "void cutlass::Kernel2<cutlass_80_wmma_bf16_16x16>(cutlass_80_wmma_bf16_16x16::Params)",
    ]
    assert [*map(short, names + names[:1])] == [
        "softmax_forward",
        "softmax_forward #2",
        "cutlass_80_wmma_bf16_16x16",
        "softmax_forward",
    ]


def pairs_of(cli, tmp_path, a, b, *options):
    found = cli("trace", write(tmp_path, a, "a"), write(tmp_path, b, "b"), "--json", *options).json
    return [(pair["a"], pair["b"], pair["ratio"]) for pair in found["pairs"]]


def launches(*kernels, steps=4):
    step = [("embed", 1, 1), *kernels, ("head", 1, 1)]
    rows = enumerate(step * steps)
    return [kernel(name, 200 * n, dur, grid=[grid]) for n, (name, dur, grid) in rows]


def test_one_launch_that_is_replaced_or_removed_misleads_no_other(cli, tmp_path):
    def pairs(*kernels):
        old = launches(("gemm", 18, 1), ("gemm", 100, 2), ("gemm", 40, 2), ("gemm", 70, 3))
        return pairs_of(cli, tmp_path, old, launches(*kernels), "--kernel", "gemm")

    replaced = pairs(("gemm", 18, 1), ("gemm_split", 50, 9), ("gemm", 40, 2), ("gemm", 70, 3))
    assert replaced == [(1, 1, 1), (2, 2, 0.5), (3, 3, 1), (4, 4, 1)]
    removed = pairs(("gemm", 18, 1), ("gemm", 40, 2), ("gemm", 70, 3))
    assert removed == [(1, 1, 1), (2, None, None), (3, None, None), (4, 3, 1), (None, 2, None)]


@pytest.mark.parametrize(("start", "end"), [(2, None), (2, -4), (3, -1), (0, -2)])
def test_where_a_recording_starts_and_stops_changes_no_pair(cli, tmp_path, start, end):
    events = launches(*(("gemm", us, 1) for us in (18, 100, 40, 70)), steps=8)
    pairs = pairs_of(cli, tmp_path, events[2:-4], events[start:end], "--kernel", "gemm")
    assert [ratio for _, _, ratio in pairs] == [1] * 4


def test_a_name_beyond_the_locale_is_no_error(real_cli, tmp_path):
    path = write(tmp_path, [kernel("\u00b5", 0, 1)])
    assert real_cli("trace", path, "--kernel", "", PYTHONIOENCODING="ascii").code == 0
