"""Sets how fast a block asks for its weights. Throttle in weights.cuh says why it holds back."""

import math
from typing import NamedTuple

from mkbench import Gpu
from mkbench.spec.cost import dram_clocks

from .plan import Plan

DRAM_LATENCY_NS = 750
FLUSH_CLOCKS = 300  # by then the launch that a block took over from has begun its flush
FLUSH_SHARE = 0.2  # of its stream, which is the most that a short launch can wait for that
HASTE = 1.25  # times DRAM's peak rate


class Pace(NamedTuple):
    stages_in_flight: int
    first_clocks: int
    stage_clocks: int


def pace_of(gpu: Gpu, plan: Plan) -> Pace:
    if not plan.tiling.early_trigger:
        return Pace(_stages_in_flight(gpu, plan), 0, 0)
    stream = dram_clocks(gpu, plan.tiling.problem.weight_bytes)
    stage = dram_clocks(gpu, plan.stage_bytes * min(plan.tiling.units, gpu.sms)) / HASTE
    return Pace(0, round(min(FLUSH_CLOCKS, FLUSH_SHARE * stream)), round(stage))


def _stages_in_flight(gpu: Gpu, plan: Plan) -> int:
    """Allow an SM its share of what DRAM delivers in its latency, and more for a longer stream."""
    if not plan.producer_warp:
        return plan.stages  # a consumer has to ask for them all, and has little time
    share = gpu.dram_gb_per_s * DRAM_LATENCY_NS / gpu.sms
    shares = plan.chunks * plan.stage_bytes / share
    in_flight = share * min(max(math.cbrt(shares / (2.5 * plan.tiling.problem.bands)), 0.5), 3)
    return min(max(round(in_flight / plan.stage_bytes), 1), plan.stages)
