"""Each released header still gives every name that it gave, its own includes' among them."""

import pytest

from mkbench.runtime.compiler import Compiler
from mkbench.runtime.cubin import CompileJob
from tests.released import RELEASED

INCLUDED = {
    "ptx": [],
    "bf16": ["ptx"],
    "f16": ["ptx"],
    "matrices": ["bf16", "ptx"],
    "nvfp4": ["bf16", "ptx"],
    "stamps": [],
}


@pytest.mark.parametrize("header", INCLUDED)
def test_a_kernel_that_uses_every_name_compiles(header):
    defines = {f"USE_{each.upper()}": 1 for each in (header, *INCLUDED[header])}
    defines |= dict(HEADER=f"<mkbench/{header}.cuh>", MKBENCH_STAMPS=1)
    job = CompileJob.of(RELEASED / "headers.cu", "use_all", "sm_90a", defines)
    assert Compiler().cubin(job).compiler.startswith("nvrtc")
