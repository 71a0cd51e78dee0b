"""A problem of each format on the GPU. tests/problems has the rest."""

import pytest

from mkbench.paths import toolkit_program
from tests import problem_sets as sets

STRAYS = """
    import cupy

    class ModelNew(Model):
        def forward(self, x):
            source = 'extern "C" __global__ void stray(float* y) { y[1ll << 40] = 1; }'
            cupy.RawKernel(source, "stray")((1,), (1,), (x.data_ptr(),))
            return super().forward(x)
"""
SCALED = """
    import torch

    Model = torch.nn.LayerNorm
    get_inputs, get_init_inputs = lambda: [torch.randn(8, 64)], lambda: [64]
"""
WAITS = """
    class ModelNew(Model):
        def forward(self, x):
            return super().forward(x.cpu().cuda())
"""


@pytest.mark.parametrize("format_", sets.FORMATS)
def test_a_right_solution_passes_and_a_wrong_one_fails(cli, tmp_path, format_):
    problem, right, wrong = format_(tmp_path)
    cells = cli("exact", problem, "--solution", right, "--solution", wrong, "--json").json["cells"]
    assert {(c["lane"], c["status"]) for c in cells} == {("right", "ok"), ("wrong", "wrong")}, cells


@pytest.mark.skipif(not toolkit_program("compute-sanitizer"), reason="needs compute-sanitizer")
def test_a_solution_with_weights_is_racechecked(cli, tmp_path):
    problem = sets.write(tmp_path / "scaled.py", SCALED)
    solution = sets.write(tmp_path / "mine.py", "import triton\nModelNew = Model")
    result = cli("exact", problem, "--solution", solution, "--json", MKBENCH_NO_RACECHECK=None)
    (cell,) = result.json["cells"]
    assert "racecheck" in cell["checks"], cell


@pytest.mark.alone
def test_a_suite_outlives_a_fault_and_a_reference_ties_with_itself(real_cli, tmp_path):
    for name, text in {"1_strays": STRAYS, "2_itself": "ModelNew = Model", "3": WAITS}.items():
        sets.model(tmp_path / "set" / f"{name}.py")
        sets.write(tmp_path / "mine" / f"{name}.py", text)
    strays, itself, waits = real_cli("suite", "set", "--solutions", "mine", "--json").json[
        "outcomes"
    ]
    assert waits["status"] == "right" and waits["speedup"] < 1, waits
    assert (strays["status"], itself["status"]) == ("fault", "right"), (strays, itself)
    assert itself["comparison"]["word"] in ("SAME", "UNDECIDED")
