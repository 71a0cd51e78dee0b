"""The registered operators on the CPU, and quantize_."""

import re
import runpy
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import mkbench
from mkbench import BadInput, ops
from mkbench.formats.products import Operand
from mkbench.ops.nvfp4 import _EXPAND
from mkbench.ops.served import like
from mkbench.runtime.compiler import Compiler
from mkbench.runtime.plan import make_plan
from mkbench.runtime.program import Program
from mkbench.spec.gpu import NOMINAL, nominal
from mkbench.spec.sweep import Variant
from tests.operators import NAMES, arguments_of, fused_faults
from tests.support import ROOT

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize("name", NAMES)
def test_opcheck_passes(name):
    results = torch.library.opcheck(getattr(torch.ops.mkbench, name), arguments_of(name, "cpu"))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("w4a8", "m=40,n=17,k=256"),
        ("nvfp4_gemv", "100:192:3"),
        ("topk", "rows=2,n=600,k=512,next_n=2,compress_ratio=4"),
        ("gguf_gemm", "3:17:256:Q5_K:swiglu"),
        ("gguf_gemm", "3:17:96:Q5_0:residual"),
        ("gguf_moe", "m=9,n=5,k=256,epilogue=bias,x_per=slot,experts=4,top=2"),
    ],
)
def test_each_passes_its_familys_checks_as_a_lane(cli, family, shape):
    result = cli("exact", family, "--lane", "op", "--shape", shape, "--device", "cpu", "--json")
    assert [cell["status"] for cell in result.json["cells"] if cell["lane"] == "op"] == ["ok"]


def test_a_users_own_lane_may_still_be_named_op():
    lanes = mkbench.extend("topk", op=print).lanes
    assert next(iter(lanes.items())) == ("op", print)


@pytest.mark.parametrize("arch", NOMINAL)
def test_the_expansion_for_a_large_m_compiles_with_no_spill(arch):
    inputs = dict(x=like(torch.bfloat16, 100, 256), packed=like(torch.uint8, 3, 2, 1152))
    lane, folder = _EXPAND.loaded.family.lane("expanded"), _EXPAND.loaded.folder
    plan = make_plan(lane, inputs, Variant("expanded"), folder, NOMINAL[arch])
    (launch,) = Program(plan, Compiler()).describe()
    assert (launch["spills"], launch["stack"]) == (0, 0) and "nvrtc" in launch["compiler"]


def test_an_older_gpu_gets_a_plain_error(monkeypatch):
    monkeypatch.setattr("mkbench.ops.planning.gpu_of", lambda card: nominal("sm_75"))
    x, chunks, alpha, n = arguments_of("w4a8_gemm", "cpu")
    for rows in (x, x.repeat(20, 1)):
        with pytest.raises(BadInput, match=r"w4a8_gemm: .* sm_80 or later, and this is sm_75"):
            ops.nvfp4._gemm_on_gpu(rows, chunks, alpha, n)


@given(
    st.lists(st.integers(0, 3), max_size=2), st.integers(0, 40), st.integers(1, 20), st.booleans()
)
def test_top_k_selects_within_the_lengths_and_pads_short_rows(leading, width, k, limited):
    scores = torch.randn(*leading, width)
    lengths = torch.randint(-1, width + 2, leading) if limited else None
    indices = ops.top_k(scores, k, lengths)
    assert (indices.shape, indices.dtype) == ((*leading, k), torch.int32)
    for row, found in enumerate(indices.view(-1, k).tolist()):
        valid = scores[None].flatten(0, -2)[
            row, : max(0, lengths.flatten()[row]) if limited else None
        ]
        best = valid.topk(min(k, len(valid))).indices.tolist()
        assert sorted(found) == sorted(best + [-1] * (k - len(best)))


def test_gemv_multiplies_what_to_nvfp4_gives():
    a, b = ops.to_nvfp4(torch.randn(2, 9, 128)), ops.to_nvfp4(torch.randn(2, 1, 128))
    want = Operand(*a).values(torch.float64) @ Operand(*b).values(torch.float64).mT
    assert torch.equal(ops.gemv(*a, *b), want[..., 0].half())
    with pytest.raises(BadInput, match=r"b must be uint8 \[2, 1, 64\], not uint8 \[1, 1, 64\]"):
        ops.gemv(*a, *(each[:1] for each in b))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((torch.ones(2, 9).int(), 4), "scores must be float32 or bfloat16 or float16"),
        ((torch.ones(2, 9), 0), "k must be positive"),
        (
            (torch.ones(2, 9), 4, torch.ones(3).int()),
            r"lengths must be int32 \[2\], not int32 \[3\]",
        ),
        ((torch.ones(2, 9), 4, [1, 2]), "must be a tensor, not list"),
    ],
)
def test_top_k_refuses_in_the_callers_words(arguments, cause):
    with pytest.raises(BadInput, match=cause):
        ops.top_k(*arguments)


def test_quantize_says_which_layers_it_left_and_why():
    names = ("plain", "tied", "hooked", "broken", "router")
    model = nn.ModuleDict({name: nn.Linear(32, 8) for name in names})
    model.update(dict(again=model.plain, embed=nn.Embedding(8, 32), own=nn.LazyLinear(8)))
    model.update(dict(attention=nn.MultiheadAttention(32, 2)))
    model.tied.weight = model.embed.weight
    model.hooked.register_forward_hook(print)
    model.broken.weight.data[0, 0] = torch.nan
    with pytest.raises(BadInput, match="'ruoter' is the name of no linear layer"):
        ops.quantize_(model, skip="ruoter")
    done = ops.quantize_(model, skip="rout*")
    assert done.swapped == ["plain", "again"] and model.plain is model.again
    assert isinstance(model.plain, ops.Linear) and type(model.tied) is nn.Linear
    whys = dict(tied="with embed", hooked="hooks", broken="NaN", router="skipped", own="LazyLinear")
    whys["attention.out_proj"] = "MultiheadAttention reads"
    assert [*done.left] == [*whys] and all(whys[name] in done.left[name] for name in whys)
    assert str(done).startswith("Swapped 2 of 8 layers.\nLeft tied: it shares")
    assert ops.quantize_(model).left["plain"] == "it is quantised already"


def test_the_example_quantises_a_real_model_which_still_answers(tmp_path, capsys, monkeypatch):
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(MODEL, allow_patterns=["*.json", "model.safe*"])
    except OSError as error:
        pytest.skip(f"needs {MODEL}: {error}")
    (text := tmp_path / "text").write_text("The river rose in the night, and by morning " * 4)
    monkeypatch.setattr(sys, "argv", ["", folder, "--text", str(text), "--new-tokens", "8"])
    runpy.run_path(str(ROOT / "examples" / "quantise_model.py"), run_name="__main__")
    out = capsys.readouterr().out
    before, after = map(float, re.findall(r"Perplexity .*: (.*)", out))
    assert (
        "Swapped 210 of 211" in out and "Paris" in out and 1 < abs(after / before - 1) * 1e4 < 3e3
    )


def test_the_guides_python_runs(monkeypatch, capsys):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guide/operators.md").read_text(), re.S
    )
    monkeypatch.chdir(ROOT)
    exec("".join(blocks), names := {})
    assert names["y"].shape == (2, 4, 512) and "Swapped 2 of 2" in capsys.readouterr().out
    assert names["x"].float().square().mean().item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("more", [{}, dict(bias=True), dict(dtype=torch.float32)])
@pytest.mark.parametrize("leading", [(), (0,), (3, 5), (40,)])
def test_a_layer_adds_a_residual_or_applies_swiglu(leading, more):
    assert fused_faults("cpu", leading, 200, 50, **more) == (None, None)


def test_what_cannot_be_fused_says_why():
    layer, x = ops.Linear.from_float(torch.randn(5, 128)), torch.randn(2, 128).bfloat16()
    with pytest.raises(ValueError, match="even out_features"):
        layer.swiglu(x)
    with pytest.raises(ValueError, match=r"the sizes \[2, 5\]"):
        layer.plus(x, torch.zeros(5))
    assert torch.equal(layer.plus(x, torch.zeros(2, 5).bfloat16()), layer(x))
