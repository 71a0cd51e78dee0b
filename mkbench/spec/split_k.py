"""The scratch that GlobalSplitK::reduce of <mkbench/split_k.cuh> takes."""

import torch

from mkbench.spec.buffers import Scratch

FRAGMENT_FLOATS = 128  # a float4 in each lane of a warp


def partial_sums(groups: int, slices: int, fragments: int) -> tuple[Scratch | None, ...]:
    """Gives the sums and the tickets, of which a single slice needs neither."""
    if slices == 1:
        return None, None
    sizes = (groups, slices, fragments, FRAGMENT_FLOATS)
    sums = Scratch("partial_sums", sizes, torch.float32, temporary=True)
    return sums, Scratch("tickets", (groups,), torch.int32)
