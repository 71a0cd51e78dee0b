"""The shipped kernels as torch operators and modules. On CPU tensors torch does the same maths."""

from mkbench.ops.experts import Experts
from mkbench.ops.linear import Linear
from mkbench.ops.nvfp4 import gemv, to_nvfp4
from mkbench.ops.selection import top_k
from mkbench.ops.served import use_winners
from mkbench.ops.swap import Swapped, quantize_

__all__ = ["Experts", "Linear", "Swapped", "gemv", "quantize_", "to_nvfp4", "top_k", "use_winners"]
