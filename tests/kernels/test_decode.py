import math
import random
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from mkbench.kernels.decode import fused, in_torch, inputs
from mkbench.kernels.decode.family import FAMILY
from mkbench.kernels.decode.model import locate
from mkbench.kernels.w4a8 import fusions

import mkbench
from mkbench.formats.chunks import unpack_chunks
from mkbench.formats.nvfp4 import dequantise
from mkbench.paths import KERNELS
from mkbench.runtime.compiler import CompileJob, Compiler
from mkbench.runtime.plan import Plan
from mkbench.runtime.program import Program
from mkbench.spec.gpu import nominal
from mkbench.spec.sweep import Variant
from tests.decode import SMALL, example, model_folder, random_model, with_a_stale_page
from tests.support import write_sweep


def drawn(**changes):
    torch.manual_seed(0)
    return FAMILY.inputs(**dict(batch=2, context=1024) | SMALL | changes)


def fault_of(given, **changes):
    """Runs lane torch on changed inputs, and checks it on the given ones."""
    got = mkbench.op(FAMILY, "torch")(**given | dict(cache=given["cache"].clone()) | changes)
    return FAMILY.check(got, {}, given)


@pytest.mark.parametrize("more", [dict(batch=9, page=7), dict(quantised=False, heads=2)])
def test_the_lanes_in_torch_are_right(cli, tmp_path, more):
    sweep = write_sweep(tmp_path, "decode", shapes=[dict(batch=1, context=70) | SMALL | more])
    lanes = ("--lane=torch", "--lane=bf16", "--lane=unfused")
    result = cli("exact", sweep, *lanes, "--repeat=2", "--device=cpu", "--json")
    statuses = {cell["lane"]: cell["status"] for cell in result.json["cells"]}
    unfused = "ok" if more.get("quantised", True) else "unsupported"
    assert statuses == dict(torch="ok", bf16="ok", unfused=unfused), result.json["problems"]


def test_the_reference_passes_its_own_check():
    given = drawn()
    assert FAMILY.check(FAMILY.reference(**given), {}, given) is None


def test_a_rope_position_that_is_off_by_one_is_caught():
    given = drawn()
    assert fault_of(given) is None
    assert fault_of(given, cos_sin=given["cos_sin"].roll(1, 0)).startswith("layer 0's queries")


def test_a_residual_that_one_layer_misses_is_caught(monkeypatch):
    add = in_torch.Products.add

    def forgetful(self, name, layer, x, residual, out):
        add(self, name, layer, x, residual * ((name, layer) != ("down", 1)), out)

    monkeypatch.setattr(in_torch.Products, "add", forgetful)
    assert fault_of(drawn()).startswith("layer 1's residual after the MLP")


def test_attention_to_a_stale_page_is_caught(monkeypatch):
    given, attend, calls = drawn(), in_torch._attend_in_torch, []
    stale = with_a_stale_page(given, 2)[2]

    def misreads(q, cache, *lookups):
        calls.append(page := given["table"][0, 1])
        if len(calls) == 3:
            cache = cache.clone()
            cache[page] = stale[page]
        return attend(q, cache, *lookups)

    monkeypatch.setattr(in_torch, "_attend_in_torch", misreads)
    assert fault_of(given).startswith("layer 2's attention")


def test_a_write_to_another_page_is_caught():
    given = drawn()
    assert fault_of(given, cache=with_a_stale_page(given, 1)).startswith("layer 1's cache: token 0")


def test_a_row_is_idle_unless_its_new_token_has_a_place():
    rng = random.Random(0)
    for _ in range(50):
        pages, page, width, positions = (rng.randint(1, 9) for _ in range(4))
        lengths = [rng.choice([-(2**31), 2**31 - 1, *range(-1, 12)]) for _ in range(20)]
        table = [[rng.randint(-1, pages) for _ in range(width)] for _ in lengths]
        found = locate(
            torch.tensor(lengths).int(), torch.tensor(table).int(), pages, page, positions
        )
        for length, own, got in zip(lengths, table, torch.stack(found, 1).tolist(), strict=True):
            index, offset = divmod(length - 1, page)
            placed = 0 < length <= positions and index < width and 0 <= own[index] < pages
            assert got == ([length, length - 1, own[index], offset] if placed else [0] * 4)


@pytest.mark.parametrize("quantised", [True, False])
def test_shape_of_gives_the_fields_back(quantised):
    shape = inputs.Shape(batch=3, context=100, page=16, quantised=quantised, **SMALL)
    assert FAMILY.shape_of(**FAMILY.inputs(**asdict(shape))) == asdict(shape)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("tokens", lambda each: each.long(), "tokens must be int32"),
        ("gains", lambda each: each[:-1], r"gains must be bfloat16 \[7, 256\]"),
        ("down_scales", lambda each: None, "down_scales must be float8_e4m3fn"),
        ("o", lambda each: each[:, :, :64], r"o must be uint8 \[3, 256, 128\]"),
        ("head", lambda each: None, "no input head"),
    ],
)
def test_an_unfit_input_is_named(name, change, cause):
    given = drawn(context=64)
    with pytest.raises(mkbench.BadInput, match=cause):
        mkbench.op("decode", "torch")(**given | {name: change(given[name])})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (dict(batch=33), "batch must be from 1 to 32"),
        (dict(hidden=576), "multiples of 128"),
        (dict(kv_heads=5), "multiple of kv_heads"),
        (dict(batch=32, context=131072), "128 GiB"),
    ],
)
def test_an_invalid_shape_says_why(change, cause):
    with pytest.raises(ValueError, match=cause):
        FAMILY.validate(**dict(batch=1, context=1) | change)


def test_packing_puts_both_ends_of_a_rotation_side_by_side():
    given = drawn(context=1)
    codes, scales = given["qkv"], given["qkv_scales"]
    plain = dequantise(codes[1], scales[1], torch.float32).view(-1, 2, 32, 256)
    packed = dequantise(*unpack_chunks(fused.packed(codes, scales, 64)[1], 512), torch.float32)
    assert torch.equal(packed.view(-1, 32, 2, 256).transpose(1, 2), plain)


def of_an_8b_layer(monkeypatch, gpu, batch):
    with torch.device("meta"):
        given = FAMILY.inputs(batch=batch, context=1024, layers=1)
    given |= {name: torch.ones(1) for name in given if name.endswith("_alphas")}
    monkeypatch.setattr(fused, "packed", lambda codes, scales, run: codes)
    return fused.fused(gpu, **given)


@pytest.mark.parametrize(("arch", "batch"), [("sm_90a", 1), ("sm_90a", 8), ("sm_89", 32)])
def test_an_8b_layer_has_at_most_six_launches_and_no_spill(monkeypatch, arch, batch):
    steps = of_an_8b_layer(monkeypatch, nominal(arch), batch)
    names = [step.name for step in steps if step.name != "merge"]
    assert names == ["embedding", "qkv", "attention", "o", "gate_up", "down", "head"]
    jobs = [CompileJob.of(KERNELS / "decode" / s.source, s.kernel, arch, {}) for s in steps]
    (compiler := Compiler()).compile_all(jobs, lambda done, of: None)
    assert [job.kernel for job in jobs if compiler.cubin(job).stack_bytes] == []
    assert all(compiler.cubin(job).compiler.startswith("nvrtc") for job in jobs)


@pytest.mark.parametrize("batch", [1, 8])
def test_two_blocks_of_o_or_down_cannot_share_an_sm_but_their_neighbours_fit(monkeypatch, batch):
    gpu = nominal("sm_90a")
    steps = {step.name: step for step in of_an_8b_layer(monkeypatch, gpu, batch)}
    taken = {name: step.shared_bytes + gpu.shared_reserved for name, step in steps.items()}
    for name, neighbours in dict(o=("attention", "gate_up"), down=("gate_up", "qkv")).items():
        assert steps[name].blocks == gpu.sms
        assert 2 * taken[name] > gpu.shared_per_sm
        assert all(taken[name] + taken[each] <= gpu.shared_per_sm for each in neighbours)


@pytest.mark.parametrize("batch", [4, 8, 16])
def test_only_one_block_of_a_long_attention_fits_beside_qkv(monkeypatch, batch):
    gpu = nominal("sm_90a")
    steps = {step.name: step for step in of_an_8b_layer(monkeypatch, gpu, batch)}
    qkv, attention = (steps[k].shared_bytes + gpu.shared_reserved for k in ("qkv", "attention"))
    assert (gpu.shared_per_sm - qkv) // attention == 1


@pytest.mark.parametrize("batch", [1, 8])
def test_the_registers_of_qkv_fit_beside_those_of_down(monkeypatch, batch):
    """Each of an SM's four schedulers has its own, and a block's warps are dealt out to them."""
    steps = {step.name: step for step in of_an_8b_layer(monkeypatch, nominal("sm_90a"), batch)}
    jobs = [
        CompileJob.of(Path(steps[k].source), steps[k].kernel, "sm_90a", {}) for k in ("qkv", "down")
    ]
    most = max(Compiler().cubin(job).registers for job in jobs)
    warps = sum(steps[k].threads // 32 for k in ("qkv", "down"))
    assert math.ceil(warps / 4) * 32 * math.ceil(most / 8) * 8 <= 16384


@pytest.mark.parametrize("residual", [None, torch.empty(8, 258, dtype=torch.bfloat16)])
def test_the_launches_of_a_layers_fused_calls_compile_and_take_their_arguments(residual):
    x, packed = torch.empty(8, 256, dtype=torch.bfloat16), torch.empty(17, 2, 1152)
    steps = fusions.operator(
        gpu := nominal("sm_90a"), x, packed, torch.empty(258, 128), 1.0, residual
    )
    (launch,) = Program(Plan(tuple(steps), KERNELS, gpu, Variant("op")), Compiler()).describe()
    assert launch["spills"] == 0
    assert ("SwiGlu" in launch["kernel"]) == (residual is None)


def test_with_quantising_off_the_torch_lane_gives_the_logits_of_transformers():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder, own = model_folder(), example()
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = AutoTokenizer.from_pretrained(folder)("The river rose in the night, and").input_ids
    append = own["stepper"](own["step_inputs"](model, len(tokens), quantised=False), "torch")
    got = torch.cat([append([token]) for token in tokens])
    with torch.no_grad():
        want = model(torch.tensor([tokens])).logits[0]
    assert want.std() > 1
    torch.testing.assert_close(got, want, atol=1e-3, rtol=0)


def test_the_example_answers_with_a_real_model(capsys):
    example()["main"]([model_folder(), "--new-tokens=8", "--device=cpu"])
    assert "The capital of France is Paris" in capsys.readouterr().out


def test_the_example_refuses_a_model_whose_layers_have_more(tmp_path, capsys):
    sizes = dict(hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=1)
    folder = random_model(tmp_path, vocab_size=9, mlp_bias=True, **sizes)
    with pytest.raises(SystemExit):
        example()["main"]([folder, "--prompt=t1", "--device=cpu"])
    assert "no place for a layer's mlp.down_proj.bias" in capsys.readouterr().err
