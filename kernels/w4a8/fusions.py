"""Describes the work that a launch of the GEMM takes over from its neighbours. See fused.cuh."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Out, Step, Struct
from mkbench.formats.chunks import Problem
from mkbench.spec.cost import shared_limit
from mkbench.spec.templates import instance

from .lanes import launch_of
from .plan import BLOCKS_PER_SM, Spare
from .rule import MAX_M, Knobs, Trigger, quickest

NORM_BYTES = 4 * MAX_M  # of shared memory: a float for each row
SHARED_STEP_BYTES = 128  # in which an SM gives out its shared memory
SPARE = Spare(NORM_BYTES + SHARED_STEP_BYTES, registers=4)
SQUARES_EACH = 16  # columns, in one of a row's sums of squares


@dataclass(frozen=True)
class Epilogue:
    """Names one of fused.cuh's, with its part of FusedOperands."""

    name: str
    operands: dict[str, Any]


@dataclass(frozen=True)
class Normed:
    """The buffers in which one launch leaves a row for the next one's RMSNorm."""

    gained: Any  # [m, k] bf16: the row times the gain
    squares: Any  # [m, k / SQUARES_EACH] fp32
    eps: float


def unchanged(n: int) -> Epilogue:
    return Epilogue(instance("w4a8::Unchanged", n % 2 == 0), {})


def swiglu() -> Epilogue:
    return Epilogue("w4a8::SwiGlu", {})


def add_residual(residual: Any, gain: Any = None, feeds: Normed | None = None) -> Epilogue:
    """Also prepare the sum for an RMSNorm with this `gain`, if it `feeds` one."""
    more = dict(gain=gain, gained=feeds.gained, new_squares=feeds.squares) if feeds else {}
    return Epilogue(instance("w4a8::AddResidual", bool(feeds)), dict(residual=residual, **more))


def rotate_and_cache(
    heads: int, kv_heads: int, head_size: int, page: int, **operands: Any
) -> Epilogue:
    """The operands are `angles`, `slots` and `cache`."""
    return Epilogue(instance("w4a8::RotateAndCache", head_size, heads, kv_heads, page), operands)


def fused_launch(
    gpu: Gpu,
    problem: Problem,
    x: Any,
    weights: Any,
    alpha: float,
    y: Any,
    epilogue: Epilogue,
    trigger: Trigger = "auto",
    one_for_each_sm: bool = False,
) -> Launch:
    """Multiply x, which is a buffer or a Normed, by packed weights.

    A launch that starts beside another may put two blocks on an SM that the other has left free. It
    then takes twice as long, and leaves the next launch too few SMs as well. With `one_for_each_sm`
    a single wave covers every SM, and takes just over half of it. That also holds the next launch
    to one block on each.
    """
    normed = isinstance(x, Normed)
    plan = quickest(gpu, problem, Knobs(trigger=trigger), SPARE)
    shared_bytes = plan.shared_bytes + normed * NORM_BYTES
    if one_for_each_sm and plan.tiling.waves(gpu) == 1:
        spread = replace(plan.tiling, tiles=plan.tiling.slots(gpu) // plan.tiling.ksr)
        plan = (
            replace(plan, tiling=spread) if spread.tile_strips == plan.tiling.tile_strips else plan
        )
        shared_bytes = max(shared_bytes, shared_limit(gpu, BLOCKS_PER_SM) + SHARED_STEP_BYTES)
    # Launches of different sizes follow each other, so each has scratch by a name of its own.
    scratch = f"_{problem.n}_{problem.k}_{plan.tiling.units}_{plan.tiling.ksr}"
    plain = launch_of(gpu, plan, x.gained if normed else x, weights, y, alpha, scratch=scratch)
    norm = dict(squares=x.squares, eps=x.eps) if normed else {}
    config = instance("w4a8::FusedConfig", plan.config(gpu), epilogue.name, normed)
    return replace(
        plain,
        source=str(Path(__file__).with_name("fused.cu")),
        kernel=instance("w4a8::fused", config),
        args=(*plain.args, Struct(**norm, **epilogue.operands)),
        shared_bytes=shared_bytes,
        knobs={},
    )


def operator(
    gpu: Gpu, x: Tensor, packed: Tensor, codes: Tensor, alpha: float, residual: Tensor | None
) -> list[Step]:
    """Launch for ops.Linear, with its `residual` if it has one, and otherwise with SwiGLU."""
    problem = Problem(len(x), len(codes), x.shape[1])
    epilogue = swiglu() if residual is None else add_residual(residual)
    y = Out("y", (problem.m, problem.n // (2 if residual is None else 1)), torch.bfloat16)
    return [fused_launch(gpu, problem, x, packed, alpha, y, epilogue)]
