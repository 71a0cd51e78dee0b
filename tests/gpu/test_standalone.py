"""A shipped lane, launched by the runtime alone."""

import pytest
import torch

from mkbench.paths import KERNELS
from mkbench.spec.family import call_with
from mkbench.spec.loader import load_family
from mkbench.spec.sweep import Variant

CELLS = dict(
    w4a8=(dict(m=8, n=256, k=1024), Variant("v2", dict(ksr=2, fold="global"))),
    gguf_gemm=(dict(m=33, n=64, k=512, format="Q6_K"), Variant("rowscale")),
)


def prepared(name, on="cuda"):
    from mkbench.runtime.standalone import prepare

    loaded, (shape, variant) = load_family(KERNELS / name), CELLS[name]
    with torch.device(on):
        inputs = loaded.family.inputs(**shape)
    return loaded.family, inputs, prepare(loaded, variant, inputs)


@pytest.mark.parametrize("name", CELLS)
def test_it_follows_its_inputs_and_the_current_stream_into_a_graph(name):
    family, inputs, run = prepared(name)
    first = run()["y"].clone()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = run()
    inputs["x"].neg_()
    graph.replay()
    with torch.device("cuda"):
        assert family.check(got, call_with(family.reference, inputs), inputs) is None
    assert not torch.equal(got["y"], first)


def test_tensors_on_the_cpu_are_refused():
    with pytest.raises(ValueError, match="a tensor on cpu"):
        prepared("w4a8", on="cpu")
