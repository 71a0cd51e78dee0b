"""Sparse attention's kernels and operators on a GPU."""

import pytest
import torch

from mkbench import BadInput, ops
from mkbench.paths import KERNELS
from mkbench.spec.family import call_with
from tests import qsa
from tests.gpu.rig import Rig
from tests.support import write_sweep

SMALL = dict(
    sparse_attention=dict(rows=7, context=900, selection=331),
    qsa_score=dict(rows=9, blocks=700),
    qsa_pool=dict(rows=7),
    sparse_mask=dict(rows=6, width=9001, cast="fp32"),
    qsa=dict(rows=2, context=2300, heads=4, head_size=64),
)
FORMS = dict(
    sparse_attention=[{"split": dict(cluster=[1, 3], parts=[1, 2])}],
    qsa_score=[{"stream": dict(tiles=5)}],
)


@pytest.mark.parametrize(
    ("sweep", "lane", "shape"),
    [
        ("sparse-attention", "split", "context=3000,900,70"),
        ("qsa-score", "stream", "rows=5,6,9"),
        ("qsa-pool", "warp", "rows=7,9"),
        ("sparse-mask", "bitmap", "rows=6"),
        ("qsa", "chain", "context=100,3000,70004"),
    ],
)
def test_every_form_is_right_on_the_edge_shapes(cli, sweep, lane, shape):
    result = cli("exact", sweep, f"--lane={lane}", f"--shape={shape}", "--repeat=3", "--json")
    assert result.code == 0, result.json["problems"]
    cells = [cell for cell in result.json["cells"] if cell["lane"] == lane]
    assert {cell["status"] for cell in cells} == {"ok"}
    assert all("a late producer" in cell["checks"] for cell in cells)


@pytest.mark.parametrize(
    ("family", "lane", "cache", "shape"),
    [
        ("sparse_attention", "split", "cache", dict(rows=2, context=3000, pages=33000)),
        ("qsa_score", "stream", "pooled", dict(rows=2, blocks=3000, pages=263000)),
    ],
)
def test_pages_beyond_2_to_the_31_elements(family, lane, cache, shape):
    rig = Rig(KERNELS / family)
    case = rig.case(**shape)
    assert int(case.inputs["table"].min()) * case.inputs[cache][0].numel() > 2**31
    want = call_with(rig.family.reference, case.inputs)
    assert rig.family.check(rig.outputs(case, lane), want, case.inputs) is None


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("family", SMALL)
def test_the_sanitizer_finds_nothing(cli, tmp_path, family, tool):
    lanes = dict(lanes=FORMS[family]) if family in FORMS else {}
    sweep = write_sweep(tmp_path, family, shapes=[SMALL[family]], **lanes)
    served = next(iter(Rig(KERNELS / family).family.lanes))
    result = cli("exact", sweep, f"--lane={served}", "--repeat=2", "--sanitize", tool, "--json")
    assert result.code == 0, result.json["problems"]
    assert {tool in cell["checks"] for cell in result.json["cells"]} == {True}


@pytest.mark.alone
@pytest.mark.parametrize("family", ["sparse_attention", "qsa_score"])
def test_stamps_mark_the_phases_in_order(cli, tmp_path, family):
    sweep = write_sweep(tmp_path, family, shapes=[SMALL[family]], regimes=["single"])
    result = cli("stamps", sweep, "--json")
    assert result.code == 0, result.out
    (reading,) = result.json["stamps"]
    times = [reading["marks_us"][mark] for mark in ("first_record", "loop_done", "exit")]
    assert 0 < times[0] <= times[1] <= times[2]


def test_the_whole_path_agrees_with_the_layer_of_transformers():
    qsa.require_agreement_with_transformers("cuda")


@pytest.mark.parametrize("name", qsa.ARGUMENTS)
def test_opcheck_passes_and_the_cpu_agrees(name):
    operator = getattr(torch.ops.mkbench, name)
    on_gpu, on_cpu = (qsa.arguments_of(name, qsa.small_inputs(each)) for each in ("cuda", "cpu"))
    assert set(torch.library.opcheck(operator, on_gpu).values()) == {"SUCCESS"}
    got, want = operator(*on_gpu), operator(*on_cpu)
    if name == "pool_keys_":
        got, want = on_gpu[0], on_cpu[0]
    close = dict(rtol=0.02, atol=0.002) if want.dtype == torch.bfloat16 else {}
    torch.testing.assert_close(got.cpu(), want, **close)


def test_a_graph_follows_new_lengths_on_a_cache_in_other_strides():
    inputs = qsa.small_inputs("cuda")
    plain = inputs["cache"]
    inputs["cache"] = plain.transpose(1, 2).contiguous().transpose(1, 2)
    qsa.step(inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = qsa.step(inputs)
    for lengths in ([0, 2300, 2049], [2304, 4, 3]):
        inputs["lengths"].copy_(torch.tensor(lengths))
        graph.replay()
        assert got.equal(qsa.step(inputs | dict(cache=plain)))


def test_a_misaligned_cache_is_refused_and_not_copied():
    i = qsa.small_inputs("cuda")
    shifted = i["cache"].new_empty(i["cache"].numel() + 1)[1:].view_as(i["cache"])
    with pytest.raises(BadInput, match="cache must be aligned to 16 bytes"):
        ops.sparse_attention(i["q"], shifted, i["indices"], i["table"], i["requests"])
