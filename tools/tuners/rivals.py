"""Runs another autotuner on the shape and the settings of an exhaustive run.

It is a program of its own, so that its CUDA context is gone before mkbench times anything.
"""

import sys
import time
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from mkbench.spec.sweep import Shape
from tools import ROOT
from tools.tuners.contest import BUDGET_S, Contest, Knobs, Rival
from tools.tuners.replay import launched

STRATEGY = "genetic_algorithm"


def triton_autotune(shape: Shape, settings: list[Knobs]) -> Rival:
    """It has no budget and times every setting. It finds the exhaustive run's in its cache."""
    import torch
    import triton

    from examples.triton_gemm.gemm import kernel

    m, n, k = (int(shape[name]) for name in "mnk")
    a, b = torch.randn(m, k, device="cuda"), torch.randn(n, k, device="cuda") / k**0.5
    a, b, c = a.bfloat16(), b.bfloat16(), a.new_empty((m, n), dtype=torch.bfloat16)
    configs = []
    for knobs in map(dict, settings):
        options = {name: knobs.pop(name) for name in ("num_warps", "num_stages")}
        configs.append(triton.Config(knobs, **options))
    compiled: list[bool] = []
    triton.knobs.compilation.listener = lambda *, cache_hit, **_: compiled.append(not cache_hit)
    tuned, start = triton.autotune(configs, key=["m", "n", "k"])(kernel), time.monotonic()
    tuned[lambda at: (triton.cdiv(m, at["BM"]) * triton.cdiv(n, at["BN"]),)](a, b, c, m, n, k)
    seconds, winner = time.monotonic() - start, settings[configs.index(tuned.best_config)]
    name = f"`triton.autotune` {triton.__version__}"
    return Rival(name, seconds, len(configs), sum(compiled), winner)


def kernel_tuner(shape: Shape, settings: list[Knobs]) -> Rival:
    """It gets the search's budget, and like the search an empty cache."""
    from kernel_tuner import tune_kernel, util

    m, n, k = (int(shape[name]) for name in "mnk")
    draw = np.random.default_rng(0).standard_normal
    a, b, c = (draw(sizes, dtype=np.float32) for sizes in ((m, k), (k, n), (m, n)))
    values = {knob: sorted({each[knob] for each in settings}) for knob in settings[0]}
    threads = "(BM // TM) * (BN // TN)"
    # Its block size must be a knob. As one that the others fix, it would hinder every mutation.
    util.get_thread_block_dimensions = lambda at, names: (
        at["BM"] // at["TM"] * (at["BN"] // at["TN"]),
        1,
        1,
    )
    start = time.monotonic()
    results, found = tune_kernel(
        "sgemm",
        ROOT / "examples" / "tiled_sgemm" / "sgemm.cu",
        (n, m),
        [a, b, c, *map(np.int32, (m, n, k))],
        values,
        grid_div_x=["BN"],
        grid_div_y=["BM"],
        restrictions=[f"32 <= {threads}", f"{threads} <= 1024"],
        lang="cupy",
        compiler_options=["--std=c++17"],
        strategy=STRATEGY,
        strategy_options=dict(time_limit=BUDGET_S),
        quiet=True,
    )
    seconds, winner = time.monotonic() - start, {k: found["best_config"][k] for k in values}
    tried = len({tuple(each[knob] for knob in values) for each in results})
    name = f"Kernel Tuner {version('kernel_tuner')}, `{STRATEGY}`"
    return Rival(name, seconds, tried, tried, winner)


RIVALS = {"triton_gemm": triton_autotune, "tiled_sgemm": kernel_tuner}  # by the example


def main(example: str, folder: str, card: str) -> None:
    contest = Contest(example, Path(folder), card)
    exhaustive = contest.outcome("exhaustive")
    settings = [dict(each.knobs) for each in launched(exhaustive.attempts)]
    found = RIVALS[example](exhaustive.shape, settings)
    contest.rival_file.write_bytes(msgspec.json.encode(found) + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
