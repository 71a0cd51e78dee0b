"""Generates text with a Llama-style model, by the decode step of family `decode` in a CUDA graph.

    python examples/generate.py HuggingFaceTB/SmolLM2-135M-Instruct --prompt "Name three fruits."

It needs transformers, to read the model. With no GPU, torch does the same maths on the CPU.
"""

import argparse
import math
import time
from pathlib import Path

import torch
from torch.nn.functional import pad
from transformers import AutoModelForCausalLM, AutoTokenizer

import mkbench
from mkbench.formats.nvfp4 import quantise

BLOCK, PAGE = 128, 64
LAYER_PARTS = {
    *(f"self_attn.{each}_proj.weight" for each in "qkvo"),
    *(f"mlp.{each}_proj.weight" for each in ("gate", "up", "down")),
    *("input_layernorm.weight", "post_attention_layernorm.weight"),
}


def require_llama_style(model, context):
    config = model.config
    if config.model_type not in ("llama", "mistral"):
        raise ValueError(f"its type is {config.model_type}, and must be llama or mistral")
    if others := {name for name, _ in model.model.layers[0].named_parameters()} ^ LAYER_PARTS:
        raise ValueError(f"the step has no place for a layer's {', '.join(sorted(others))}")
    if config.hidden_act != "silu":
        raise ValueError(f"its activation is {config.hidden_act}, and must be silu")
    if (window := getattr(config, "sliding_window", None)) and context > window:
        raise ValueError(f"it has a sliding window of {window} tokens, and {context} are needed")


def padded(weight, rows, columns):
    return pad(weight.float(), (0, columns - weight.shape[1], 0, rows - len(weight)))


def stacked(name, matrices, quantised, dtype):
    if not quantised:
        return {name: torch.stack([each.to(dtype) for each in matrices])}
    codes, scales, alphas = zip(*map(quantise, matrices), strict=True)
    return {
        name: torch.stack(codes),
        f"{name}_scales": torch.stack(scales),
        f"{name}_alphas": torch.tensor(alphas, dtype=torch.float32, device=codes[0].device),
    }


@torch.no_grad()
def step_inputs(model, context, quantised=True, batch=1):
    """Gives the inputs of family `decode` for empty rows, on the model's device.

    Sizes are padded with zeros to multiples of 128, the heads by whole groups.
    """
    require_llama_style(model, context)
    config, layers, device, dtype = model.config, model.model.layers, model.device, model.dtype
    size = layers[0].self_attn.head_dim
    group = config.num_attention_heads // config.num_key_value_heads
    kv_heads = config.num_key_value_heads
    while kv_heads * group * size % BLOCK:
        kv_heads += 1
    hidden, mlp = (
        BLOCK * math.ceil(n / BLOCK) for n in (config.hidden_size, config.intermediate_size)
    )
    queries, keys, vocab = kv_heads * group * size, kv_heads * size, len(model.lm_head.weight)

    def each_layer(columns, **rows):
        for layer in layers:
            weights = {name.split(".")[-2]: each for name, each in layer.named_parameters()}
            yield torch.cat([padded(weights[k], n, columns) for k, n in rows.items()])

    matrices = dict(
        qkv=each_layer(hidden, q_proj=queries, k_proj=keys, v_proj=keys),
        o=each_layer(queries, o_proj=hidden),
        gate_up=each_layer(hidden, gate_proj=mlp, up_proj=mlp),
        down=each_layer(mlp, down_proj=hidden),
        head=[padded(model.lm_head.weight, vocab, hidden)],
    )
    inputs = {}
    for name, each in matrices.items():
        inputs |= stacked(name, each, quantised, dtype)

    # The zeros lower a row's mean square, which the gains and eps make up for.
    share = config.hidden_size / hidden
    norms = [n for each in layers for n in (each.input_layernorm, each.post_attention_layernorm)]
    gains = torch.stack([each.weight.float() for each in (*norms, model.model.norm)])
    positions = torch.arange(context, device=device)[None]
    cos, sin = (each[0, :, : size // 2] for each in model.model.rotary_emb(gains, positions))
    width = math.ceil(context / PAGE)
    with device:
        return inputs | dict(
            tokens=torch.zeros(batch, dtype=torch.int32),
            lengths=torch.zeros(batch, dtype=torch.int32),
            table=torch.arange(batch * width, dtype=torch.int32).view(batch, width),
            cache=torch.zeros(len(layers), batch * width, kv_heads, PAGE, 2 * size, dtype=dtype),
            embedding=padded(model.model.embed_tokens.weight, vocab, hidden).to(dtype),
            gains=padded(gains * math.sqrt(share), len(gains), hidden).to(dtype),
            cos_sin=torch.cat([cos, sin], 1),
            eps=config.rms_norm_eps * share,
        )


def stepper(inputs, lane):
    """Gives a function that appends a token to each row, and returns the next tokens' logits."""
    step = mkbench.op("decode", lane)

    def run():
        return step(**inputs)["logits"]

    if inputs["cache"].is_cuda:
        run()  # packs the weights and compiles; rows of no length change nothing
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            logits = run()

        def run():
            graph.replay()
            return logits

    def append(tokens):
        inputs["tokens"].copy_(torch.as_tensor(tokens))
        inputs["lengths"] += 1
        return run()

    return append


def generate(append, prompt, new_tokens, stop=()):
    """Yields the likeliest tokens. The prompt goes through the same step, a token at a time."""
    for token in prompt[:-1]:
        append([token])
    token = prompt[-1]
    for _ in range(new_tokens):
        if (token := int(append([token]).argmax())) in stop:
            return
        yield token


def tokens_of(tokenizer, prompt):
    if tokenizer.chat_template:
        chat = [dict(role="user", content=prompt)]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    return tokenizer(prompt, add_special_tokens=not tokenizer.chat_template).input_ids


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("model", help="a model on the Hugging Face hub, or its folder")
    add("--prompt", default="What is the capital of France?")
    add("--new-tokens", type=int, default=40)
    add("--no-quantising", action="store_true", help="keep bf16 weights, in the torch lane")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args(arguments)
    try:
        if args.model.startswith(("/", ".")) and not Path(args.model).is_dir():
            raise ValueError("there is no such folder")
        tokenizer = AutoTokenizer.from_pretrained(args.model)
        if args.new_tokens < 1 or not (prompt := tokens_of(tokenizer, args.prompt)):
            raise ValueError("there must be a prompt, and at least one new token")
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.bfloat16)
        context, quantised = len(prompt) + args.new_tokens, not args.no_quantising
        inputs = step_inputs(model.to(args.device), context, quantised)
        lane = "fused" if quantised and inputs["cache"].is_cuda else "torch"
        append = stepper(inputs, lane)
        ends = model.generation_config.eos_token_id
        start = time.perf_counter()
        made = [
            *generate(append, prompt, args.new_tokens, ends if isinstance(ends, list) else [ends])
        ]
    except (OSError, ValueError, mkbench.BadInput) as error:
        parser.error(f"{args.model}: {error}")
    rate = int(inputs["lengths"]) / (time.perf_counter() - start)
    print(tokenizer.decode(made, skip_special_tokens=True))
    print(f"({rate:.0f} steps a second, by lane {lane} on {args.device})")


if __name__ == "__main__":
    main()
