"""Sparse attention's operators on the CPU."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from mkbench import BadInput, ops
from mkbench.ops import attention, indexer
from mkbench.ops.planning import plan_of, runner_of
from mkbench.spec.gpu import NOMINAL
from mkbench.spec.sweep import Variant
from tests import qsa


@pytest.fixture
def inputs():
    return qsa.small_inputs("cpu")


@pytest.mark.parametrize("name", qsa.ARGUMENTS)
def test_opcheck_passes(name, inputs):
    operator = getattr(torch.ops.mkbench, name)
    results = torch.library.opcheck(operator, qsa.arguments_of(name, inputs))
    assert set(results.values()) == {"SUCCESS"}


def test_the_whole_path_agrees_with_the_layer_of_transformers():
    qsa.require_agreement_with_transformers("cpu")


def test_a_step_compiles_whole(inputs):
    compiled = torch.compile(qsa.step, backend="aot_eager", fullgraph=True)
    got = compiled(inputs | dict(pooled=(pooled := inputs["pooled"].clone())))
    assert not pooled.equal(inputs["pooled"])
    assert got.equal(qsa.step(inputs)) and pooled.equal(inputs["pooled"])


@pytest.mark.parametrize("length", [1, 700, 2051, 2304])
def test_dense_attention_agrees_on_a_small_cache_and_else_under_the_mask(inputs, length):
    inputs["lengths"].fill_(length)
    got = qsa.step(inputs).float()
    pages = inputs["cache"][inputs["table"][inputs["requests"]]].float()
    keys, values = pages.transpose(1, 2).flatten(2, 3)[:, :, :length].chunk(2, -1)
    indices = torch.ops.mkbench.select_tokens(*qsa.arguments_of("select_tokens", inputs))
    mask = ops.cast_mask(ops.sparse_mask(indices, length), torch.float32)
    assert bool(mask.isneginf().any()) == (length > 2051)
    q = inputs["q"].float()[:, :, None]
    out = scaled_dot_product_attention(q, keys, values, mask[:, None, None], enable_gqa=True)
    want = out[:, :, 0] * inputs["gate"].float().sigmoid()
    assert (got - want).norm() < 0.01 * want.norm()


def test_no_gradient_is_traced(inputs):
    for name in ("q", "gate", "index_q", "raw", "weight"):
        inputs[name].requires_grad_()
    assert not qsa.step(inputs).requires_grad and not inputs["pooled"].requires_grad


def test_no_rows_give_no_rows(inputs):
    for name in ("q", "gate", "index_q", "requests", "lengths"):
        inputs[name] = inputs[name][:0]
    assert qsa.step(inputs).shape == (0, 4, 64)
    assert ops.sparse_mask(inputs["indices"][:0], 9).shape == (0, 9)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("q", torch.Tensor.float, "sparse_attention: q must be bfloat16 or float16"),
        ("q", lambda q: q[:, :3], "gate must be"),
        ("q", lambda q: q[..., :48], "the head size is 64, 128 or 256, not 48"),
        (
            "cache",
            lambda cache: cache[..., :64],
            r"cache must be .* \[pages, KV heads, page, 128\]",
        ),
        ("cache", lambda cache: cache[:, :1].expand(-1, 3, -1, -1), "3 KV heads must divide"),
        ("cache", lambda cache: cache.mT.contiguous().mT, "last axis of the cache must be contig"),
        ("table", torch.Tensor.long, "table must be int32"),
        ("table", lambda table: table[:0], "table must have a request"),
        ("lengths", torch.Tensor.tolist, "pool_keys_: lengths must be a tensor, not list"),
        ("raw", lambda raw: raw[:, :6], "ring a multiple of 4"),
        ("cos_sin", torch.Tensor.half, "cos_sin must be float32"),
        (
            "pooled",
            lambda pooled: pooled[:, :24],
            "select_tokens: a page must hold a multiple of 16",
        ),
        (
            "pooled",
            lambda pooled: pooled[:, ::2],
            "each page of the pooled cache must be contiguous",
        ),
        ("pooled", lambda pooled: pooled[:0], "must have a page"),
        ("index_table", lambda table: table.repeat(1, 500), "room for at most 1,048,576 tokens"),
        ("index_q", lambda q: q.repeat(1, 5, 1), "heads must be from 1 to 16, not 20"),
    ],
)
def test_an_unfit_input_is_named(inputs, name, change, message):
    with pytest.raises(BadInput, match=message):
        qsa.step(inputs | {name: change(inputs[name])})


def test_an_unfit_number_or_type_is_named(inputs):
    with pytest.raises(BadInput, match="k is 512, 1024 or 2048 blocks, not 7"):
        torch.ops.mkbench.select_tokens(*qsa.arguments_of("select_tokens", inputs | dict(k=7)))
    with pytest.raises(BadInput, match="must be float16, bfloat16 or float32, not int8"):
        ops.cast_mask(inputs["mask"], torch.int8)
    with pytest.raises(BadInput, match="width must not be negative"):
        ops.sparse_mask(inputs["indices"], -1)


@pytest.mark.parametrize(
    ("name", "served"),
    [
        ("pool_keys_", indexer._POOL),
        ("block_scores", indexer._SCORE),
        ("select_tokens", indexer._SELECT),
        ("sparse_attention", attention._ATTENTION),
        ("sparse_mask", attention._MASK),
        ("cast_mask", attention._CAST),
    ],
)
def test_each_plans_with_no_contents_and_copies_no_input(inputs, name, served):
    inputs["cache"] = inputs["cache"].transpose(1, 2).contiguous().transpose(1, 2)
    arguments = qsa.arguments_of(name, inputs)
    stand_ins = served._stand_ins([each for each in arguments if torch.is_tensor(each)])
    assert stand_ins[0].stride() == arguments[0].stride()
    planned = served.checked(stand_ins, *arguments[len(stand_ins) :])
    served.shape(planned)
    plan = plan_of(served.loaded, Variant(served.lane), planned, NOMINAL["sm_90a"])
    runner = runner_of(plan, stand_ins, None)
    assert (runner.made, len(runner.forms)) == ([], name != "pool_keys_")
