"""The shipped kernels as torch operators and modules. On CPU tensors torch does the same maths."""

from mkbench.ops.attention import cast_mask, sparse_attention, sparse_mask
from mkbench.ops.experts import Experts
from mkbench.ops.indexer import block_scores, pool_keys_, select_tokens
from mkbench.ops.linear import Linear
from mkbench.ops.nvfp4 import gemv, to_nvfp4
from mkbench.ops.selection import top_k
from mkbench.ops.served import use_winners
from mkbench.ops.swap import Swapped, quantize_

__all__ = [
    "Experts",
    "Linear",
    "Swapped",
    "block_scores",
    "cast_mask",
    "gemv",
    "pool_keys_",
    "quantize_",
    "select_tokens",
    "sparse_attention",
    "sparse_mask",
    "to_nvfp4",
    "top_k",
    "use_winners",
]
