"""A user's lane that joins w4a8."""

import torch

from mkbench import Launch, Out, extend


def naive(gpu, x, codes, scales, alpha):
    (m, k), n = x.shape, len(codes)
    y = Out("y", (m, n), torch.bfloat16)
    return [Launch("naive.cu", "naive", (n, m), 32, args=(x, codes, scales, y, alpha, k))]


FAMILY = extend("w4a8", naive=naive)
