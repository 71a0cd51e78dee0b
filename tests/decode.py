"""What the tests of family decode share, with a GPU and without."""

import os
import runpy

import pytest
import torch

from tests.support import ROOT

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = dict(layers=3, hidden=256, heads=4, kv_heads=2, head_size=64, mlp=384, vocab=1001)


def example():
    return runpy.run_path(str(ROOT / "examples" / "generate.py"))


def model_folder():
    """A machine with no network can be given a folder that has some of the model."""
    import huggingface_hub

    try:
        return os.environ.get("MKBENCH_TEST_MODEL") or huggingface_hub.snapshot_download(
            MODEL, allow_patterns=["*.json", "model.safe*"]
        )
    except OSError as error:
        pytest.skip(f"needs {MODEL}, or a copy of it in MKBENCH_TEST_MODEL: {error}")


def random_model(folder, **sizes):
    """Saves a Llama with random weights, and a tokenizer whose words are t0, t1, ..."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    torch.manual_seed(0)
    config = LlamaConfig(eos_token_id=None, **sizes)
    LlamaForCausalLM(config).bfloat16().save_pretrained(folder)
    words = Tokenizer(models.WordLevel({f"t{i}": i for i in range(config.vocab_size)}, "t0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    return str(folder)


def with_a_stale_page(inputs, layer):
    """Gives a cache in which one page of one row still holds another request's tokens."""
    stale, table = inputs["cache"].clone(), inputs["table"]
    stale[layer, table[0, 1]] = stale[layer, table[-1, 0]]
    return stale
