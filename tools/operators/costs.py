"""Times the host's part of each operator's call. Run as a module, it times one first call."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import mkbench
from mkbench import ops
from mkbench.ops.served import shipped
from tools import ROOT

BATCHES, CALLS_IN_A_BATCH = 30, 100  # few enough launches that the driver's queue never fills
FIRST_CALLS = 3
Call = Callable[[], object]


def _linear() -> Call:
    return partial(ops.Linear.from_float(torch.randn(4096, 4096)), torch.randn(8, 4096).bfloat16())


def _gguf() -> Call:
    inputs = shipped("gguf_gemm.fixtures").random(8, 4096, 4096, "Q6_K")
    return partial(ops.Linear.from_gguf(inputs["w"]), inputs["x"])


def _experts() -> Call:
    inputs = shipped("gguf_moe.fixtures").random(8, 640, 2560, experts=16, top=4)
    return partial(ops.Experts.from_gguf(inputs["w"]), inputs["x"], inputs["ids"])


def _top_k() -> Call:
    return partial(ops.top_k, torch.randn(8, 32768), 2048, torch.full((8,), 30000).int())


def _gemv() -> Call:
    return partial(ops.gemv, *shipped("nvfp4_gemv.fixtures").random(4096, 4096).values())


def _any_lane() -> Call:
    inputs = shipped("w4a8.fixtures").random(8, 4096, 4096)
    # Torch loads each of its own kernels when it is first used, as a model would have done by now.
    shipped("w4a8.lanes").pack_chunks(inputs["codes"], inputs["scales"])
    return partial(mkbench.op("w4a8"), *inputs.values())


CALLS: dict[str, Callable[[], Call]] = {
    "`Linear`, NVFP4, 8:4096:4096": _linear,
    "`Linear`, Q6_K, 8:4096:4096": _gguf,
    "`Experts`, IQ4_XS, 8:640:2560, 4 of 16": _experts,
    "`top_k`, 2,048 of 8 x 32,768": _top_k,
    "`gemv`, 4096:4096": _gemv,
    '`op("w4a8")`, 8:4096:4096': _any_lane,
}


def measure() -> dict[str, Any]:
    host_us = {name: _host_us(_made(name)) for name in CALLS}  # which also fills the cache on disk
    first_ms = [_first_calls_ms() for _ in range(FIRST_CALLS)]
    x, weight = torch.randn(2, 4096, 4096, dtype=torch.bfloat16, device="cuda")
    return dict(
        gpu=torch.cuda.get_device_name(),
        torch=torch.__version__,
        calls={k: dict(host_us=host_us[k], first_ms=[each[k] for each in first_ms]) for k in CALLS},
        torch_linear_host_us=_host_us(partial(torch.nn.functional.linear, x[:8], weight)),
    )


def _made(name: str) -> Call:
    with torch.device("cuda"):
        call = CALLS[name]()
    torch.cuda.synchronize()
    return call


def _host_us(call: Call) -> float:
    batches = []
    for _ in range(BATCHES):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS_IN_A_BATCH):
            call()
        batches.append((time.perf_counter() - start) / CALLS_IN_A_BATCH)
    return round(1e6 * statistics.median(batches), 2)


def _first_calls_ms() -> dict[str, float]:
    """Starts a process for each call. They import side by side, and then take their turns."""
    pipes: dict[str, Any] = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT)
    waiting = {k: subprocess.Popen([sys.executable, "-m", __name__, k], **pipes) for k in CALLS}
    for process in waiting.values():
        assert process.stdout and process.stdout.readline()
    return {name: float(process.communicate("\n")[0]) for name, process in waiting.items()}


if __name__ == "__main__":
    first_call = _made(sys.argv[1])
    input("ready\n")
    began = time.perf_counter()
    first_call()
    torch.cuda.synchronize()
    print(round(1e3 * (time.perf_counter() - began), 1))
