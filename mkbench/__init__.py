"""What a kernel family imports. Importing this loads neither torch nor CUDA."""

from mkbench.spec.checks import close, same_bits, within
from mkbench.spec.extend import extend
from mkbench.spec.family import Family, Fixture, Lane, once_per_input
from mkbench.spec.gpu import Gpu
from mkbench.spec.selection import same_top_k
from mkbench.spec.steps import Call, Launch, Out, Scratch, Stamps, Step, Unsupported
from mkbench.spec.table import tuned

__version__ = "0.1.0"

__all__ = [
    "Call",
    "Family",
    "Fixture",
    "Gpu",
    "Lane",
    "Launch",
    "Out",
    "Scratch",
    "Stamps",
    "Step",
    "Unsupported",
    "close",
    "extend",
    "once_per_input",
    "same_bits",
    "same_top_k",
    "tuned",
    "within",
]
