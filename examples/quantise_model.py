"""Quantises a language model's linear layers to NVFP4, and generates text with it.

    python examples/quantise_model.py HuggingFaceTB/SmolLM2-135M-Instruct --text some.txt

It needs transformers. With no GPU, torch does the kernels' maths on the CPU.
"""

import argparse
import math
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from mkbench import ops

WINDOW = 1024  # tokens that are scored together


@torch.no_grad()
def perplexity(model, tokens):
    windows = [each[None] for each in tokens.split(WINDOW) if len(each) > 1]
    counts = [each.shape[1] - 1 for each in windows]
    losses = [model(each, labels=each).loss.item() for each in windows]
    return math.exp(sum(map(math.prod, zip(losses, counts, strict=True))) / sum(counts))


def generate(model, tokenizer, prompt, new_tokens):
    if tokenizer.chat_template:
        chat = [dict(role="user", content=prompt)]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    given = tokenizer(prompt, add_special_tokens=not tokenizer.chat_template, return_tensors="pt")
    made = model.generate(**given.to(model.device), max_new_tokens=new_tokens, do_sample=False)
    return tokenizer.decode(made[0, given.input_ids.shape[1] :], skip_special_tokens=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("model", help="a model on the Hugging Face hub, or its folder")
    add("--prompt", default="What is the capital of France?")
    add("--new-tokens", type=int, default=40)
    add("--text", type=Path, help="a UTF-8 file to measure perplexity on, before and after")
    add("--text-tokens", type=int, default=8192, help="how much of that to take")
    add("--skip", action="append", default=[], help="a layer to leave, such as lm_head")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    try:
        text = args.text and args.text.read_text(encoding="utf-8-sig")
        tokenizer = AutoTokenizer.from_pretrained(args.model)
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.bfloat16)
        model.to(args.device)
        if args.text:
            first = dict(truncation=True, max_length=args.text_tokens, return_tensors="pt")
            if len(tokens := tokenizer(text, **first).input_ids[0].to(args.device)) < 2:
                raise ValueError(f"{args.text} has too few tokens to score")
            print(f"Perplexity in bf16: {perplexity(model, tokens):.2f}")
        print(ops.quantize_(model, skip=args.skip))
    except (OSError, ValueError) as error:
        parser.error(str(error))

    if args.text:
        print(f"Perplexity quantised: {perplexity(model, tokens):.2f}")
    print(generate(model, tokenizer, args.prompt, args.new_tokens))


if __name__ == "__main__":
    main()
