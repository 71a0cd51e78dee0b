"""The shared headers, as a user's own kernel meets them."""

import pytest
from mkbench.kernels.nvfp4_gemm import rule as gemm_rule
from mkbench.kernels.w4a8 import rule as w4a8_rule

from mkbench.formats.chunks import Problem
from mkbench.paths import KERNELS
from mkbench.runtime.compiler import CompileJob, Compiler
from mkbench.spec.gpu import NOMINAL

H100 = NOMINAL["sm_90a"]


def compile_text(folder, text, kernel):
    (folder / "own.cu").write_text(text)
    return Compiler().cubin(CompileJob(folder / "own.cu", kernel, H100.arch))


def test_a_kernel_may_define_the_usual_ptx_names_beside_the_released_ones(tmp_path):
    text = """#include <mkbench/bf16.cuh>
    using namespace mkbench;
    namespace ptx { constexpr u32 kOne = 1; }
    namespace nvfp4 { constexpr u32 kTwo = 2; }
    __device__ void cp_async(u32, const uint4*) {}
    __device__ void mbarrier_init(u32, u32) {}
    __device__ void wgmma() {}
    __global__ void own(const uint4* from) {
      cp_async(ptx::kOne, from), mbarrier_init(nvfp4::kTwo, 1), wgmma();
      copy_async(0, from), barrier_init(16);
    }"""
    assert len(compile_text(tmp_path, text, "own").parameters) == 1


def w4a8_kernel(ksr):
    plan = w4a8_rule.quickest(H100, Problem(8, 64, 512), w4a8_rule.Knobs(ksr=ksr))
    return f"w4a8::v2<{plan.config(H100)}>"


def gemm_kernel(ksr):
    plan = gemm_rule.quickest(H100, Problem(8, 64, 512), gemm_rule.Knobs(ksr=ksr))
    return f"gemm::dispatch<{plan.config(fp16=False)}>"


@pytest.mark.parametrize(
    ("source", "kernel"), [("w4a8/v2.cu", w4a8_kernel), ("nvfp4_gemm/dispatch.cu", gemm_kernel)]
)
def test_two_configurations_fit_in_one_translation_unit(tmp_path, source, kernel):
    first, second = kernel(ksr=1), kernel(ksr=2)
    text = f'#include "{KERNELS / source}"\n__device__ auto other = {second};'
    cubin = compile_text(tmp_path, text, first)
    assert first != second
    assert compile_text(tmp_path, text, second).symbol.encode() in cubin.path.read_bytes()
