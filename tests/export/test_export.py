"""`mkbench export`, whose C is built here and run on a stand-in for the driver."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mkbench.export.known_answer import _ranks
from mkbench.formats.chunks import pack_chunks
from mkbench.formats.products import finite_scales
from mkbench.paths import KERNELS
from mkbench.runtime.headers import toolkit_headers
from mkbench.spec.gpu import NOMINAL
from mkbench.spec.table import Row, Table
from tests.examples import EXAMPLES
from tests.support import write_family

STRICT = ["-Wall", "-Wextra", "-Werror"]
KERNEL = """
__constant__ float offset;
__global__ void scaled(const float* x, float* y, int count, float scale) {
  for (int i = 0; i < count; ++i) y[i] = scale * x[i] + offset;
}
"""
FAMILY = """
    def lane(gpu, x, scale, *, threads: int = 32):
        args = (x[1:], Out({out!r}, len(x) - 1, x.dtype), len(x) - 1, {passed})
        more = dict(shared_bytes=64, cluster=(1, 2), pdl=True, cooperative=True, carveout=50)
        return [Launch("k.cu", "scaled", (1, 4), threads, args, symbols=dict(offset=3.0), **more)]

    FAMILY = Family(
        shapes=[dict(n=9, kind={word!r}), dict(n=5, kind="b")],
        inputs=lambda n, kind: dict(x=torch.randn(n), scale=-2.5),
        reference=lambda x, scale: {{{out!r}: {wanted}}},
        check=print,
        lanes=dict(lane=lane),
    )
"""


def family_in(folder, passed="scale", wanted="scale * x[1:] + 3", out="y", word="a"):
    made = write_family(folder, FAMILY.format(passed=passed, wanted=wanted, out=out, word=word))
    (made / "k.cu").write_text(KERNEL)
    return made


def build(folder, compiler=("gcc", "-std=c99", "-pedantic")):
    command = [*compiler, *STRICT, *folder.glob("*.c"), "-o", "test", "-ldl"]
    subprocess.run(command, cwd=folder, check=True)


@pytest.fixture(scope="module")
def run_test(tmp_path_factory):
    driver, includes = tmp_path_factory.mktemp("driver"), [f"-I{at}" for at in toolkit_headers()]
    source = Path(__file__).with_name("driver.c")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", *includes, source, "-o", driver / "libcuda.so.1"], check=True
    )

    def run(folder):
        build(folder)
        environment = os.environ | {"LD_LIBRARY_PATH": str(driver)}
        done = subprocess.run(
            ["./test"], cwd=folder, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_the_launch_is_the_lanes_with_the_knobs_that_won(cli, tmp_path, run_test):
    gpu = NOMINAL["sm_90a"]
    row = Row(gpu.name, gpu.sms, dict(n=5, kind="b"), dict(threads=96))
    (tmp_path / "won.json").write_text(Table("family", "lane", (row,)).text())
    cli(
        "export",
        family_in(tmp_path),
        "--to",
        "out",
        "--arch",
        "sm_90a",
        "--table",
        "won.json",
        "--test-all",
    )
    launch = "grid 4 block {} shared 64 pdl 1 cooperative 1 carveout 50 cluster 2\n"
    first, second = launch.format(32) * 2, launch.format(96) * 2
    wanted = f"{first}n=9,kind=a is right\n{second}n=5,kind=b is right\nPASS\n"
    assert run_test(tmp_path / "out") == (0, wanted)
    assert "double scale;" in (tmp_path / "out" / "family.h").read_text()


@pytest.mark.parametrize(
    ("changes", "arch", "code", "words"),
    [
        (dict(wanted="scale * x[1:] + 3.5"), "sm_90a", 1, "y: 4 of 4 are wrong, from element 0"),
        (dict(wanted="-scale * x[1:] - 3"), "sm_90a", 1, "4 of 4 are wrong"),
        ({}, "sm_120a", 3, "compiled for sm_120a, and this GPU is another"),
    ],
)
def test_the_test_program_can_fail(cli, tmp_path, run_test, changes, arch, code, words):
    cli("export", family_in(tmp_path, **changes), "--to", "out", "--arch", arch)
    found, said = run_test(tmp_path / "out")
    assert found == code and words in said


def test_a_float_that_the_lane_works_on_is_built_in(cli, tmp_path, run_test):
    family = family_in(tmp_path, passed="scale * 2", wanted="2 * scale * x[1:] + 3")
    cli("export", family, "--to", "out", "--arch", "sm_90a")
    assert "scale" not in (tmp_path / "out" / "family.h").read_text()
    assert "scale=-2.5" in (tmp_path / "out" / "README.md").read_text()
    assert run_test(tmp_path / "out")[0] == 0


@pytest.mark.parametrize("name", ["class", "scratch", '2 */ \\ ??/\n"é|'])
def test_users_names_stay_text_in_c_and_cpp(cli, tmp_path, run_test, name):
    family = family_in(tmp_path, out=name, word=name).rename(tmp_path / "7 * test?")
    assert cli("export", family, "--to", "out", "--arch", "sm_90a", "--test-all").code == 0
    assert run_test(tmp_path / "out")[0] == 0
    build(tmp_path / "out", ["g++", "-x", "c++"])


def test_what_c_cannot_launch_is_refused_and_nothing_is_written(cli, tmp_path):
    for target, cause in (
        ([family_in(tmp_path, passed="float(x[0])")], "depend on the contents of its tensors"),
        ([EXAMPLES / "adamw", "--shape", "2:99"], "as Pointers makes"),
        (["w4a8", "--lane", "torch", "--shape", "1:16:128"], "only a Launch has a form in C"),
        (["w4a8", "--shape", "33:16:128"], "at 33:16:128: m is at most 32"),
        (["w4a8", "--shape", "1:16:100"], "a multiple of 128"),
        (["ksr", "--lane", "all"], "choose one of"),
    ):
        result = cli("export", *target, "--to", "out", "--arch", "sm_90a")
        assert (result.code, (tmp_path / "out").exists()) == (2, False) and cause in result.err


def test_it_replaces_only_its_own_files(cli, tmp_path):
    arguments = ("export", family_in(tmp_path), "--to", "out", "--arch", "sm_90a")
    assert [cli(*arguments).code for _ in range(2)] == [0, 0]
    (tmp_path / "out" / "README.md").write_text("mine")
    assert "nothing was written" in cli(*arguments).err
    assert (tmp_path / "out" / "README.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("target", "shape"),
    [
        ("w4a8", "8:64:256"),
        ("gguf_moe", "m=2,n=16,k=256,experts=2,top=1"),
        ("topk", "rows=1,n=2000"),
    ],
)
def test_a_shipped_lane_builds_with_the_cubins_that_are_judged(cli, tmp_path, target, shape):
    exported = cli("export", target, "--shape", shape, "--to", "out", "--arch", "sm_90a", "--json")
    build(tmp_path / "out")
    judged = cli("exact", target, "--shape", shape, "--device", "cpu", "--json").json["cells"]
    (cell,) = (each for each in judged if each["lane"] == exported.json["lane"])
    assert exported.json["shapes"][0]["cubins"] == [each["cubin"] for each in cell["launches"]]
    assert ("The layout of `packed`" in (tmp_path / "out" / "README.md").read_text()) == (
        target != "topk"
    )


def test_the_c_packer_gives_the_bits_of_pack_chunks(tmp_path):
    source = f'#define static\n#define inline\n#include "{KERNELS}/w4a8/pack_for_export.h"'
    command = [
        "gcc",
        "-shared",
        "-fPIC",
        "-include",
        "string.h",
        "-x",
        "c",
        "-",
        "-o",
        tmp_path / "p.so",
    ]
    subprocess.run(command, input=source, text=True, check=True)
    n, k = 37, 384
    codes = torch.randint(0, 256, (n, k // 2), dtype=torch.uint8)
    scales = finite_scales(torch.arange(n * k // 16).view(n, -1) % 256)
    want = pack_chunks(codes, scales)
    words = (codes.data_ptr(), scales.data_ptr(), n, k, (got := torch.ones_like(want)).data_ptr())
    ctypes.CDLL(str(tmp_path / "p.so")).w4a8_pack(*map(ctypes.c_size_t, words))
    assert torch.equal(got, want)


@given(
    st.sampled_from(
        [torch.float8_e5m2, torch.float16, torch.bfloat16, torch.float32, torch.float64]
    ),
    st.lists(st.floats(allow_nan=False), min_size=2, max_size=2),
)
def test_ranks_keep_the_order_of_floats(dtype, pair):
    values = torch.tensor(pair, dtype=torch.float64).to(dtype)
    (a, b), (x, y) = values.double().tolist(), _ranks(values).tolist()
    assert (a < b, a == b) == (x < y, x == y)
