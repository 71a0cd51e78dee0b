from dataclasses import replace

import pytest
import torch

import mkbench
from mkbench import Struct
from mkbench.paths import KERNELS
from tests.decode import SMALL, example, model_folder, random_model, with_a_stale_page
from tests.gpu.rig import Rig
from tests.support import write_sweep


@pytest.fixture(scope="module")
def rig(needs_gpu):
    return Rig(KERNELS / "decode")


@pytest.mark.parametrize(
    "shape",
    [
        dict(batch=1, context=300, layers=2, hidden=2048, heads=16, mlp=4096, vocab=9001),
        dict(SMALL, batch=9, context=300, hidden=640, heads=12, kv_heads=4),
        dict(SMALL, batch=32, context=100, hidden=128, page=16),
        dict(SMALL, batch=2, context=5000, heads=17, kv_heads=1, head_size=256, vocab=1, page=7),
    ],
)
def test_fused_is_right(cli, tmp_path, shape):
    result = cli("exact", write_sweep(tmp_path, "decode", shapes=[shape]), "--repeat=3", "--json")
    (cell,) = result.json["cells"]
    assert cell["status"] == "ok", cell["detail"]


def test_the_other_lanes_are_right(cli, tmp_path):
    sweep = write_sweep(tmp_path, "decode", shapes=[dict(SMALL, batch=9, context=200)])
    lanes = ("--lane=unfused", "--lane=torch", "--lane=bf16")
    result = cli("exact", sweep, *lanes, "--repeat=2", "--json")
    assert [cell["status"] for cell in result.json["cells"]] == ["ok"] * 3, result.json["problems"]


def changed(plan, name, layer, **fields):
    """Gives other fields to the Struct of one layer's launch of that name."""
    wanted = [step for step in plan.steps if step.name == name][layer]
    args = [Struct(**a.fields | fields) if isinstance(a, Struct) else a for a in wanted.args]
    return replace(
        plan, steps=tuple(replace(s, args=args) if s is wanted else s for s in plan.steps)
    )


@pytest.mark.parametrize("fault", ["none", "position", "residual", "page"])
def test_a_planted_fault_is_caught_where_it_is(rig, fault):
    case = rig.case(batch=2, context=1024, **SMALL)
    plan, given = rig.plan(case, "fused"), case.inputs
    stale = with_a_stale_page(given | dict(cache=case.want(rig.family.lane("fused"))["cache"]), 2)
    plan, where = dict(
        none=(plan, None),
        position=(
            changed(plan, "embedding", 0, cos_sin=given["cos_sin"].roll(1, 0)),
            "layer 0's queries",
        ),
        residual=(
            changed(plan, "down", 1, residual=given["embedding"] * 0),
            "layer 1's residual after the MLP",
        ),
        page=(changed(plan, "attention", 2, cache=stale[2]), "layer 2's attention"),
    )[fault]
    instance = rig.bind(case, plan)
    found = case.fault(rig.family.lane("fused"), instance.launch(instance.action()))
    assert (found and found.partition(":")[0]) == where


def test_fused_is_right_on_real_layers_and_their_activations(rig):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder, own = model_folder(), example()
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).cuda()
    text = "The river rose in the night, and by morning the road was under water. " * 6
    tokens = AutoTokenizer.from_pretrained(folder)(text).input_ids
    assert max(tokens) < model.config.vocab_size
    step = mkbench.op("decode")
    for batch in (1, 3):
        given = own["step_inputs"](model, len(tokens), batch=batch)
        for position in range(len(tokens) - batch):
            given["tokens"].copy_(torch.tensor(tokens[position : position + batch]))
            given["lengths"] += 1
            before = given | dict(cache=given["cache"].clone())
            got = step(**given)
            if position in (0, 1, 2, 63, 64, len(tokens) - batch - 1):
                assert rig.family.check(got, {}, before) is None
        assert got["logits"].float().std() > 0.1


def test_the_example_runs_on_a_whole_model_of_that_shape(tmp_path, capsys):
    from transformers import AutoModelForCausalLM

    sizes = dict(hidden_size=576, intermediate_size=1536, num_hidden_layers=30, vocab_size=49152)
    folder = random_model(tmp_path, num_attention_heads=9, num_key_value_heads=3, **sizes)
    own = example()
    own["main"]([folder, "--prompt=t5 t6 t7", "--new-tokens=70"])
    text, _, speed = capsys.readouterr().out.strip().rpartition("\n")
    assert "by lane fused on cuda" in speed

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).cuda()
    given, step = own["step_inputs"](model, 73), mkbench.op("decode")

    def without_a_graph(tokens):
        given["tokens"].copy_(torch.tensor(tokens))
        given["lengths"] += 1
        return step(**given)["logits"]

    assert text.split() == [f"t{each}" for each in own["generate"](without_a_graph, [5, 6, 7], 70)]


@pytest.mark.alone
def test_steps_gives_each_launch_a_time_and_a_floor(cli, tmp_path):
    sweep = write_sweep(tmp_path, "decode", shapes=[dict(SMALL, batch=2, context=1024)])
    result = cli("steps", sweep, "--json")
    assert result.code == 0, result.json["problems"]
    (reading,), (cell,) = result.json["steps"], result.json["cells"]
    assert len(reading["steps"]) == len(cell["launches"])
    assert reading["floor_us"] > 0
    assert sum(each["bytes_read"] for each in reading["steps"]) == pytest.approx(
        reading["floor_bytes"], rel=0.01
    )
