"""Each example is right as it stands, and wrong with a bug planted in it."""

import statistics

import pytest
import torch

from mkbench.runtime.nvcc import nvcc_version
from mkbench.spec.loader import load_family
from tests.examples import EXAMPLES, planted

NEEDS_NVCC = ("tma_gemm", "torch_extension")
BUGS = {  # the example, its file, the right text, the wrong text, and what is said of it
    "a residual that is not stored": (
        *("add_rmsnorm", "add_rmsnorm.cu", "residual[own] = sum;", ""),
        "have other bits",
    ),
    "a wrong page": (
        *("paged_kv", "write_kv.cu", "slot / params.page_size,", "slot / params.page_size ^ 1,"),
        "have other bits",
    ),
    "a state updated twice": (
        *("adamw", "adamw.cu", "means[which][i] = mean;"),
        "means[which][i] = settings.beta1 * mean + (1 - settings.beta1) * grad;",
        "mean0",
    ),
    "a stale descriptor": (
        *("tma_gemm", "gemm.cu", "const CUtensorMap map_a", "static const CUtensorMap map_a"),
        "keep an address or a descriptor",
    ),
    "a write beside a strided output": (
        *("triton_swiglu", "swiglu.py", "* up, columns < width)", "* up, columns <= width)"),
        "it wrote",
    ),
    "a last column that is skipped": (
        *("torch_extension", "bias_gelu.cu", "column < columns;", "column < columns - 1;"),
        "first at [0, 999]",
    ),
}
NAMES = sorted(bug[0] for bug in BUGS.values())


def require_tools(example):
    if example in NEEDS_NVCC and not nvcc_version():
        pytest.skip("needs nvcc")
    if example.startswith("triton"):
        pytest.importorskip("triton")


@pytest.mark.parametrize("example", NAMES)
def test_an_example_is_right(real_cli, example):
    require_tools(example)
    cells = real_cli("exact", EXAMPLES / example, "--lane", "all", "--json").json["cells"]
    assert {(cell["detail"], *cell.get("warnings", ())) for cell in cells} == {(None,)}


@pytest.mark.alone
@pytest.mark.parametrize("example", NAMES)
def test_each_lane_of_an_example_is_timed(cli, example):
    require_tools(example)
    result = cli("sweep", EXAMPLES / example, "--regime", "chain", "--json")
    cells = result.json["cells"]
    assert result.code == 0, result.json["problems"]
    assert {cell["lane"] for cell in cells if cell["samples_us"]} == {c["lane"] for c in cells}
    assert not [cell["too_fast"] for cell in cells if "too_fast" in cell]


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(real_cli, tmp_path, bug):
    *edit, said = BUGS[bug]
    require_tools(edit[0])
    result = real_cli("exact", planted(tmp_path, *edit), "--lane", "served", "--json")
    cell = result.json["cells"][0]
    assert (result.code, cell["status"]) == (1, "wrong"), cell
    assert said in cell["detail"]


def plain_graph_us(folder, *, flushed):
    """Times 64 launches of add_rmsnorm.cu in a graph, with none of mkbench's timing code."""
    import cupy

    source, name, launches = (folder / "add_rmsnorm.cu").read_text(), "add_rmsnorm", 64
    module = cupy.RawModule(code=source, options=("--use_fast_math",), name_expressions=[name])
    kernel, draw = module.get_function(name), load_family(folder).family.inputs
    large = torch.ones(2, 60 << 20, device="cuda")
    times_us, kept = [], []
    stream = torch.cuda.current_stream()  # the sweep's, since work on a second one slows graphs
    for _ in range(25):  # each at other addresses, which move a time
        kept.append(tensors := [each.cuda() for each in draw(128, 4096).values()])
        args = (*(each.data_ptr() for each in tensors), cupy.int32(4096), cupy.float32(1e-6))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream), cupy.cuda.ExternalStream(stream.cuda_stream):
            for _ in range(launches):
                kernel((128,), (512,), args)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        if flushed:
            large[0].fill_(1)
            for each in (large[1], *tensors):
                each.sum()
        torch.cuda._sleep(500_000)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times_us.append(start.elapsed_time(end) * 1000 / launches)
    return statistics.median(times_us)


@pytest.mark.alone
@pytest.mark.parametrize("regime", ["chain", "warm"])
def test_an_update_in_place_takes_the_time_that_it_does_in_a_plain_graph(cli, regime):
    folder = EXAMPLES / "add_rmsnorm"
    words = ("--shape", "128:4096", "--lane", "fused", "--regime", regime, "--json")
    judged_us = cli("sweep", folder, *words).json["cells"][0]["median_us"]
    plain_us = plain_graph_us(folder, flushed=regime == "chain")
    print(f"{regime}: mkbench {judged_us:.3f} us, a plain graph {plain_us:.3f} us")
    assert judged_us == pytest.approx(plain_us, rel=0.03)
