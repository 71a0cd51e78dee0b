import struct
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from mkbench import Fixture, Stamps
from mkbench.engine.case import Case
from mkbench.engine.timing.floor import FAMILY, floor_plans
from mkbench.paths import PACKAGE
from mkbench.runtime.casting import cast_arguments
from mkbench.runtime.compiler import Compiler
from mkbench.runtime.cubin import CompileError, CompileJob
from mkbench.runtime.nvcc import nvcc_version
from mkbench.runtime.nvrtc import nvrtc_version
from mkbench.runtime.signature import ArgumentError
from mkbench.spec.gpu import NOMINAL
from tests.support import environment


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("MKBENCH_CACHE", str(tmp_path / "cache"))

    def build(source, kernel="k", arch="sm_90a", **defines):
        (tmp_path / "k.cu").write_text(source)
        return Compiler().cubin(CompileJob.of(tmp_path / "k.cu", kernel, arch, defines))

    return build


@pytest.mark.parametrize("include", ['#include "outer.cuh"', '#define H "outer.cuh"\n#include H'])
def test_an_edited_header_is_compiled_again(build, tmp_path, include):
    source = include + "\n__global__ void k(int* y) { *y = kValue; }"
    (tmp_path / "sub").mkdir()
    (tmp_path / "outer.cuh").write_text('#include "sub/inner.cuh"')
    hashes = []
    for value in (1, 2, 1):
        (tmp_path / "sub" / "inner.cuh").write_text(f"constexpr int kValue = {value};")
        hashes.append(build(source).sha256)
    assert hashes[0] == hashes[2] != hashes[1]


@pytest.mark.parametrize(
    "include",
    ['#include "../up.h"', "#include HEADER", "#define S(x) #x\n#include S(../up.h)"],
)
def test_a_header_above_the_folder_is_never_stale(build, tmp_path, include):
    source = tmp_path / "family" / "k.cu"
    source.parent.mkdir()
    source.write_text(include + "\n__global__ void k(int* y) { *y = kValue; }")
    hashes = set()
    for value in (1, 2):
        (tmp_path / "up.h").write_text(f"constexpr int kValue = {value};")
        hashes.add(
            Compiler().cubin(CompileJob.of(source, "k", "sm_90a", dict(HEADER='"../up.h"'))).sha256
        )
    assert len(hashes) == 2


def test_a_header_in_the_working_directory_is_not_taken(build, tmp_path, monkeypatch):
    (tmp_path / "own.h").write_text("constexpr int kValue = 1;")
    source = '#include "own.h"\n__global__ void k(int* y) { *y = kValue; }'
    right = build(source)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "own.h").write_text("constexpr int kValue = 2;")
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setenv("MKBENCH_CACHE", str(tmp_path / "empty"))
    assert build(source) == right


def test_another_process_makes_the_same_cubin(build, tmp_path):
    source = "#include <mkbench/block.cuh>\ntemplate <int> __global__ void k() {}"
    cubin = build(source, "k<1>")
    code = (
        "import pathlib, sys; from mkbench.runtime.compiler import CompileJob, Compiler; "
        "print(Compiler().cubin(CompileJob(pathlib.Path(sys.argv[1]), 'k<1>', 'sm_90a')).sha256)"
    )
    env = environment(MKBENCH_CACHE=str(tmp_path / "another"))
    command = [sys.executable, "-c", code, tmp_path / "k.cu"]
    assert subprocess.check_output(command, env=env, text=True).strip() == cubin.sha256


def test_a_line_table_names_the_source(build, tmp_path):
    plain = build("__global__ void k(REAL* y) { *y = 1; }", REAL="float")
    lined = Compiler().cubin(
        CompileJob.of(tmp_path / "k.cu", "k", "sm_90a", dict(REAL="float"), True)
    )
    assert plain.compiler == lined.compiler == f"nvrtc {nvrtc_version()}"
    assert bytes(tmp_path) in lined.path.read_bytes()
    assert bytes(tmp_path) not in plain.path.read_bytes()


def test_the_cache_is_used_tells_options_apart_and_mends_itself(build):
    source = "__global__ void k(int* y) { *y = VALUE; }"
    first = build(source, VALUE=1)
    written, code = first.path.stat().st_ino, first.path.read_bytes()
    assert build(source, VALUE=1) == first
    assert first.path.stat().st_ino == written
    assert first != build(source, VALUE=2)
    assert first != build(source, arch="sm_120a", VALUE=1)
    first.path.write_bytes(b"damaged")
    assert build(source, VALUE=1).path.read_bytes() == code


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n__global__ void k() { oops; }", r'k.cu\(2\): error: identifier "oops"'),
        ("__global__ void other() {}", "unknown kernel 'k'.*valid: other"),
        ("namespace a { __global__ void k() {} }", "write a::k$"),
        ("template <int N> __global__ void k() {}", r"write its arguments, as in k<int N>$"),
        ("__global__ void k() {\n\n", r"k.cu\(2\): error: .*is a } or a ; missing"),
        ('\n__global__ void k() { asm("bad;"); }', r"k.cu\(2\): error: .*instruction: 'bad'"),
        ("#define __half2_raw 3\n#include <cuda_fp16.h>", r"k.cu\(2\): .*\(in cuda_fp16.h, line"),
    ],
)
def test_errors_name_the_place(build, source, message):
    with pytest.raises(CompileError, match=message):
        build(source)


@pytest.mark.parametrize("arch", ["sm_80", *NOMINAL])
def test_the_harness_kernels_compile_without_a_spill_or_nvcc(arch):
    jobs = [
        CompileJob(PACKAGE / "device" / "timer.cu", name, arch)
        for name in ("gate", "touch", "tick", "longest_gap")
    ]
    jobs += [
        CompileJob(PACKAGE / "device" / "hazards.cu", k, arch)
        for k in ("fill_shared", "late_producer")
    ]
    jobs += [
        CompileJob(PACKAGE / "device" / "rows.cu", k, arch) for k in ("write_rows", "check_rows")
    ]
    jobs += [
        CompileJob(PACKAGE / "supervisor" / "calibration_family" / "layer.cu", "layer<1, 30>", arch)
    ]
    case = Case(FAMILY, "", Fixture(FAMILY.inputs), dict(nbytes=64), 0, torch.device("cpu"))
    for plan in floor_plans(case, replace(NOMINAL["sm_90a"], arch=arch)):
        jobs += plan.jobs.values()
    cubins = [*map(Compiler().cubin, jobs)]
    assert all(cubin.compiler.startswith("nvrtc") and not cubin.stack_bytes for cubin in cubins)


def test_stamps_compile_to_nothing_when_off(build):
    source = """#include <mkbench/stamps.cuh>
    __global__ void k(int* y, mkbench::Stamps stamps) { BEGIN; *y += 1; END; }"""
    marks = dict(BEGIN="stamps.mark(0,mkbench::kEntry)", END="stamps.mark_last(0,mkbench::kExit)")
    unmarked = build(source, BEGIN="", END="")
    assert machine_code(build(source, **marks)) == machine_code(unmarked)
    assert machine_code(build(source, **marks, MKBENCH_STAMPS=1)) != machine_code(unmarked)


def machine_code(cubin):
    """The executable sections of an ELF file."""
    data = cubin.path.read_bytes()
    (table,), (size, count) = (
        struct.unpack_from("<Q", data, 40),
        struct.unpack_from("<HH", data, 58),
    )
    sections = (struct.unpack_from("<8xQ8xQQ", data, table + i * size) for i in range(count))
    (code,) = (data[start : start + length] for flags, start, length in sections if flags & 4)
    return code


SIGNATURE = """\ufeff#include <cuda_bf16.h>
#include <mkbench/stamps.cuh>
struct Pair { int a; float b; };
template <int N> __global__ void k(const float* __restrict__, float, double, int, size_t, bool,
                                   __nv_bfloat16, Pair, void*, mkbench::Stamps) {}"""
PAIR = np.array([(1, 2.0)], dtype="i4,f4")[0]
ARGS = [torch.zeros(1), 2.0, 3, np.int64(-1), 1 << 40, True, 1.5, PAIR, None, Stamps(1)]


def test_numbers_are_cast_to_the_declared_widths(build):
    cast = cast_arguments("k", build(SIGNATURE, "k<3>").parameters, ARGS)
    assert [None if each.holes else each.data for each in cast] == [
        None,
        struct.pack("f", 2),
        struct.pack("d", 3),
        struct.pack("i", -1),
        struct.pack("Q", 1 << 40),
        b"\x01",
        b"\xc0\x3f",
        struct.pack("if", 1, 2),
        bytes(8),
        None,
    ]


def test_a_wrong_count_or_kind_is_refused(build):
    parameters = build(SIGNATURE, "k<3>").parameters
    with pytest.raises(ArgumentError, match="takes 10 arguments, and got 9"):
        cast_arguments("k", parameters, ARGS[:-1])
    wrong = [
        (0, 4096),
        (1, 1e300),
        (3, 2.5),
        (3, 1 << 31),
        (4, -1),
        (4, ARGS[0]),
        (5, 2),
        (7, b"x"),
    ]
    for position, value in wrong:
        with pytest.raises(ArgumentError, match=f"argument {position + 1} of k"):
            cast_arguments("k", parameters, [*ARGS[:position], value, *ARGS[position + 1 :]])


@pytest.mark.parametrize("first", ["", "#include <cstdint>\n"])
def test_headers_in_another_folder_are_found_and_watched(build, tmp_path, first):
    if first and not nvcc_version():
        pytest.skip("needs nvcc")
    with pytest.raises(CompileError, match="name its folder in `includes`"):
        build(first + "#include <lib/value.h>\n__global__ void k(int* y) { *y = kValue; }")
    (tmp_path / "my libs" / "lib").mkdir(parents=True)
    job, hashes = (
        CompileJob(tmp_path / "k.cu", "k", "sm_90a", includes=(tmp_path / "my libs",)),
        set(),
    )
    for value in (1, 2):
        (tmp_path / "my libs" / "lib" / "value.h").write_text(f"constexpr int kValue = {value};")
        hashes.add(Compiler().cubin(job).sha256)
    assert len(hashes) == 2
