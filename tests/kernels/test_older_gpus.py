"""The shipped kernels' paths for GPUs before sm_90, as far as a compiler can tell."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.nvfp4_gemm import rule as nvfp4
from mkbench.kernels.w4a8 import rule as w4a8

from mkbench.formats.chunks import Problem
from mkbench.paths import KERNELS
from mkbench.runtime.compiler import CompileJob, Compiler
from mkbench.spec.gpu import KIB, NOMINAL, as_older, nominal
from tests.older_gpus import SWEEPS
from tests.support import write_sweep

H100 = replace(NOMINAL["sm_90a"], cluster_counts=(66,))


@pytest.mark.parametrize("family", SWEEPS)
def test_every_family_builds_with_no_spill_cluster_or_pdl(cli, tmp_path, family):
    sweep = write_sweep(tmp_path, family, **SWEEPS[family])
    result = cli("build", sweep, "--arch", "sm_80,sm_89", "--json")
    assert result.code == 0, result.json["reason"]
    assert {each["status"] for each in result.json["builds"]} == {"ok"}
    launches = [launch for each in result.json["builds"] for launch in each["launches"]]
    assert not any(launch["pdl"] or launch["cluster"] != [1, 1, 1] for launch in launches)


@given(
    st.sampled_from(["sm_80", "sm_86", "sm_89"]),
    st.integers(1, 32),
    st.integers(1, 20000),
    st.integers(1, 128),
)
def test_the_gemm_rules_have_a_plan_for_every_shape(arch, m, n, k_blocks):
    gpu, problem = nominal(arch), Problem(m, n, 128 * k_blocks)
    for rule in (w4a8, nvfp4):
        plan = rule.quickest(gpu, problem, rule.Knobs())
        assert plan.tiling.cluster == 1 and plan.shared_bytes <= gpu.shared_per_block


def test_a_card_as_an_older_one_keeps_its_sms_and_takes_the_lesser_limits():
    older = as_older(H100, "sm_89")
    assert (older.sms, older.shared_per_block, older.target) == (132, 99 * KIB, "compute_89")
    assert older.name == f"{H100.name} as sm_89" and older.clusters_at_once(2) == 0
    assert as_older(nominal("sm_120a"), "sm_80").shared_per_block == 99 * KIB
    assert older.to_json()["from_ptx"] and "from_ptx" not in H100.to_json()


@pytest.mark.parametrize("arch", ["sm_100", "sm_90a", "80"])
def test_no_card_passes_for_a_later_or_a_specific_architecture(arch):
    with pytest.raises(ValueError, match=arch):
        as_older(H100, arch)


def test_such_a_card_is_given_ptx():
    job = CompileJob(KERNELS / "w4a8" / "expand.cu", "w4a8::expand", "compute_80")
    cubin = Compiler().cubin(job)
    assert cubin.path.suffix == ".ptx" and ".target sm_80\n" in cubin.path.read_text()
