"""A call of each registered operator, for the tests on the CPU and on the GPU."""

import torch
from mkbench.kernels.gguf_gemm import fixtures as gguf_fixtures
from mkbench.kernels.nvfp4_gemv import fixtures as gemv_fixtures

from mkbench import close, ops
from mkbench.ops.gguf import pack

NAMES = ("w4a8_gemm", "w4a8_fused", "gemv", "top_k", "gguf_gemm", "routed_gemm")


def arguments_of(name, device):
    torch.manual_seed(0)
    with torch.device(device):
        if name == "w4a8_gemm":
            layer = ops.Linear.from_float(torch.randn(256, 1024))
            return torch.randn(8, 1024).bfloat16(), layer.chunks, layer.alpha, 256
        if name == "w4a8_fused":
            x, chunks, alpha, n = arguments_of("w4a8_gemm", device)
            return x, chunks, torch.randn(8, n).bfloat16(), alpha, n
        if name == "gemv":  # with the scales as bytes, since opcheck cannot compare e4m3
            operands = gemv_fixtures.random(100, 192, 3).values()
            return tuple(each.view(torch.uint8) for each in operands)
        if name == "top_k":  # on rows so short that the order of the indices is fixed
            return torch.randn(4, 4096), torch.tensor([0, 1, 300, 512]).int(), 512, 1, 1
        experts = (4,) * (name == "routed_gemm")
        blocks = gguf_fixtures.blocks((*experts, 64), 512, "IQ2_S")
        ids = [torch.randint(0, 4, (9, 2)).int()] * len(experts)
        layer = (*pack(blocks), torch.randn(*experts, 64), None, "IQ2_S", 64, 512, False)
        return torch.randn(9, 512), *ids, *layer


def fused_faults(device, leading, k, n, bias=False, dtype=torch.bfloat16):
    """Holds a layer's `plus` and `swiglu` to its plain call, which has one more rounding."""
    torch.manual_seed(0)
    with torch.device(device):
        layer = ops.Linear.from_float(torch.randn(n, k) / k**0.5, torch.randn(n) if bias else None)
        x, residual = torch.randn(*leading, k, dtype=dtype), torch.randn(*leading, n, dtype=dtype)
    y = layer(x).double()
    gated = torch.nn.functional.silu(y[..., 0::2]) * y[..., 1::2]
    return (
        close(layer.plus(x, residual), y + residual, atol=0.02, rtol=2**-7),
        close(layer.swiglu(x), gated, atol=0.005, rtol=2**-5),
    )
