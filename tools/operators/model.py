"""A real model's perplexity on the CPU, and some of its layers on the GPU against the CPU."""

import hashlib
import runpy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from mkbench import ops, within
from mkbench.formats.chunks import BLOCK_K, unpack_chunks
from mkbench.ops.served import shipped
from tools import ROOT

TOKENS, KEPT_ROWS = 8192, 256
ROWS = (1, 8, 32, 64, KEPT_ROWS)  # which reach each way that the operator has
PROMPT = "What is the capital of France?"


def perplexities(name: str, text: Path, layers: Path) -> dict[str, Any]:
    """Also saves the layers of its first, middle and last blocks, with their first inputs."""
    import transformers

    example = runpy.run_path(str(ROOT / "examples" / "quantise_model.py"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    first = dict(truncation=True, max_length=TOKENS, return_tensors="pt")
    tokens = tokenizer(text.read_text(encoding="utf-8"), **first).input_ids[0]
    in_bf16, done = example["perplexity"](model, tokens), ops.quantize_(model)
    saved: dict[str, dict[str, Tensor]] = {}

    def keep(key: str, layer: ops.Linear, args: tuple[Tensor, ...]) -> None:
        if key not in saved:
            saved[key] = dict(layer.state_dict(), x=args[0][0, :KEPT_ROWS].clone())

    blocks = model.config.num_hidden_layers
    for key in done.swapped:
        if any(f".{block}." in key for block in (0, blocks // 2, blocks - 1)):
            model.get_submodule(key).register_forward_pre_hook(partial(keep, key))
    quantised = example["perplexity"](model, tokens)
    torch.save(saved, layers)
    return dict(
        model=name,
        text_sha256=hashlib.sha256(text.read_bytes()).hexdigest(),
        tokens=len(tokens),
        window=example["WINDOW"],
        bf16=in_bf16,
        quantised=quantised,
        swapped=len(done.swapped),
        left=done.left,
        prompt=PROMPT,
        answer=example["generate"](model, tokenizer, PROMPT, 40),
    )


def agreement(layers: Path) -> dict[str, Any]:
    saved = torch.load(layers)
    counts = {m: dict(elements=0, same_bits=0, layers_within_bound=0) for m in ROWS}
    for tensors in saved.values():
        on_cpu, on_gpu = (ops.Linear.from_checkpoint(tensors) for _ in range(2))
        weights, x = unpack_chunks(on_cpu.chunks, on_cpu.out_features), tensors["x"]
        want = shipped("w4a8.reference").product(
            pad(x, (0, -x.shape[1] % BLOCK_K)), *weights, on_cpu.alpha
        )
        expected = on_cpu(x)
        for m, count in counts.items():
            got = torch.cat([on_gpu.cuda()(rows) for rows in x.cuda().split(m)]).cpu()
            count["elements"] += got.numel()
            count["same_bits"] += int((got == expected).sum())
            faults = (within(each, want["y"], want["bound"]) for each in (got, expected))
            count["layers_within_bound"] += not any(faults)
    return dict(gpu=torch.cuda.get_device_name(), layers=[*saved], rows=counts)
