"""The routed lanes' tiles, chosen without the ids. sweeps/moe.yaml races them against others."""

import math

from mkbench import Gpu

from ..gguf_gemm.plan import Plan, Problem
from ..gguf_gemm.rule import Knobs, plans_for

WIDEST = 320
MANY_ROWS, TALL_ROWS = 24, 48  # for each expert, on average
LEAST_SLICE_STAGES = 4


def fitted(gpu: Gpu, problem: Problem, tokens: int, knobs: Knobs) -> Plan:
    """The plan that is nearest to the wanted tile. A unit narrows that to its own rows."""
    rows = problem.slots / problem.most_groups
    tile_m, tile_n = min(64, 2 ** math.ceil(math.log2(tokens))), 128
    if rows > TALL_ROWS:
        tile_m, tile_n = 128, 256 if problem.weight_rows % 256 == 0 else 128
    elif rows > MANY_ROWS and problem.weight_rows % WIDEST == 0:
        tile_n = WIDEST  # which gathers x less often

    def distance(plan: Plan) -> tuple[float, float, float]:
        room = plan.sms * plan.blocks_per_sm // plan.tiles
        ksr = min(room, problem.stages // LEAST_SLICE_STAGES)
        return abs(plan.tile_m - tile_m), abs(plan.tile_n - tile_n), abs(plan.ksr - ksr)

    return min(plans_for(gpu, problem, knobs), key=distance)
