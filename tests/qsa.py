"""Sparse attention's operators on small inputs, and beside the layer that transformers defines."""

import pytest
import torch
from mkbench.kernels.qsa.family import FAMILY

from mkbench import ops

TOKENS, HIDDEN, PAGE = 2816, 64, 64
LENGTHS = (1, 3, 4, 700, 2049, 2051, 2052, 2813, 2814, 2815, 2816)
ARGUMENTS = dict(
    pool_keys_="pooled raw weight cos_sin index_table requests lengths eps",
    block_scores="pooled index_q index_table requests lengths",
    select_tokens="pooled index_q index_table requests lengths k",
    sparse_attention="cache q indices table requests gate scale",
    sparse_mask="indices width dtype",
    cast_mask="mask dtype",
)


def small_inputs(device):
    torch.manual_seed(0)
    inputs = FAMILY.inputs(rows=3, context=2304, heads=4, head_size=64)
    indices = FAMILY.reference(**inputs)["indices"]
    mask = ops.sparse_mask(indices, 2304, torch.float32)
    inputs |= dict(indices=indices, width=2304, dtype=torch.float16, mask=mask)
    return {name: t.to(device) if torch.is_tensor(t) else t for name, t in inputs.items()}


def arguments_of(name, inputs):
    """Gives those of the registered operator, whose first is the cache."""
    return tuple(inputs[each] for each in ARGUMENTS[name].split())


def step(i):
    lookups = (i["index_table"], i["requests"], i["lengths"])
    ops.pool_keys_(i["pooled"], i["raw"], i["weight"], i["cos_sin"], *lookups)
    indices = ops.select_tokens(i["index_q"], i["pooled"], *lookups)
    return ops.sparse_attention(i["q"], i["cache"], indices, i["table"], i["requests"], i["gate"])


def _layer():
    """Has random weights, norms among them, that bf16 holds exactly."""
    model = pytest.importorskip("transformers.models.qwen4_exp.modeling_qwen4_exp")
    config = model.Qwen4ExpTextConfig(
        hidden_size=HIDDEN,
        num_attention_heads=24,
        num_key_value_heads=2,
        head_dim=256,
        indexer_n_heads=4,
        indexer_kv_heads=1,
        indexer_head_dim=128,
        indexer_budget=2048,
        indexer_compress_ratio=4,
        rope_parameters=dict(rope_type="default", rope_theta=1e7, partial_rotary_factor=0.25),
        attn_implementation="sdpa",
    )
    torch.manual_seed(0)
    layer = model.Qwen4ExpTextAttention(config, 0).eval().requires_grad_(False)
    for weight in layer.parameters():
        weight.copy_((torch.randn_like(weight) / 4 if weight.dim() == 1 else weight).bfloat16())
    return model, layer, model.Qwen4ExpTextRotaryEmbedding(config)


def _paged(values, table):
    pages = values.unflatten(0, (-1, PAGE))
    return torch.empty_like(pages).index_copy_(0, table[0].long(), pages)


def _through_operators(model, layer, x, cos, sin, device, ops):
    """Projects as the layer does, and leaves all from there to the output projection to `ops`."""

    def rotated(norm, heads):
        return model.apply_rotary_pos_emb(norm(heads)[None], None, cos, sin, 2)[0]

    def on(*tensors):
        return [
            each.to(device, torch.bfloat16 if each.is_floating_point() else torch.int32)
            for each in tensors
        ]

    indexer, lengths = layer.indexer, torch.tensor(LENGTHS)
    q, gate = layer.q_proj(x).view(TOKENS, 24, 512).chunk(2, -1)
    keys = rotated(layer.k_norm, layer.k_proj(x).view(TOKENS, 2, 256))
    index_q, raw = indexer.index_qk_proj(x).view(TOKENS, 5, 128).split((4, 1), 1)
    table, index_table = (torch.randperm(TOKENS // n)[None] for n in (PAGE, 4 * PAGE))
    cache = _paged(torch.cat([keys, layer.v_proj(x).view(TOKENS, 2, 256)], -1), table)

    (pooled,) = on(torch.full((index_table.numel(), PAGE, 1, 128), torch.nan))
    every, cos_sin = torch.arange(TOKENS) + 1, torch.cat([cos[0, :, :32], sin[0, :, :32]], 1)
    norm = on(raw.transpose(0, 1), indexer.k_layernorm.weight)
    ops.pool_keys_(pooled, *norm, cos_sin.to(device), *on(index_table, 0 * every, every))
    (index_q,) = on(rotated(indexer.q_layernorm, index_q)[lengths - 1])
    indices = ops.select_tokens(index_q, pooled, *on(index_table, 0 * lengths, lengths))
    q, cache = on(rotated(layer.q_norm, q)[lengths - 1], cache.transpose(1, 2))
    out = ops.sparse_attention(q, cache, indices, *on(table, 0 * lengths, gate[lengths - 1]))
    return indices.cpu(), layer.o_proj(out.flatten(1).float().cpu())


def _marked(lists):
    return torch.zeros(len(lists), TOKENS + 1, dtype=torch.bool).scatter_(
        1, lists.long() % (TOKENS + 1), True
    )[:, :-1]


def require_agreement_with_transformers(device, ops=ops):
    """The layer of version 5.17 takes a mask and selects with one. Later ones use lists."""
    model, layer, rotary = _layer()
    x, counts, chosen = torch.randn(1, TOKENS, HIDDEN), torch.arange(TOKENS + 1)[None], []
    angles, rows = rotary(x, counts[None, :, :-1]), torch.tensor(LENGTHS) - 1
    indices, got = _through_operators(model, layer, x[0], *angles, device, ops)
    lists, masks = indices[:, :-1], not hasattr(model, "prepare_compression_groups")

    def note_and_replace(module, args, own):
        """In bf16 a block at the cut may change places, so the layer attends to the same lists."""
        own = own.flatten(0, -2)
        chosen.extend(own[rows] if masks else _marked(own[rows]))
        own[rows] = _marked(lists) if masks else lists.to(own.dtype)

    layer.indexer.register_forward_hook(note_and_replace)
    causal = torch.ones(1, 1, TOKENS, TOKENS, dtype=torch.bool).tril()
    want = layer(x, angles, causal if masks else counts)[0][0, rows]
    for length, ours, theirs in zip(LENGTHS, _marked(lists), chosen, strict=True):
        assert ours.sum() == theirs.sum() == min(length, 2048 + length % 4)
        assert (ours & ~theirs).sum() <= 2 * 4, length
    errors = (got - want).norm(dim=1) / want.norm(dim=1)
    assert errors.max() < 0.01, errors
    return errors
