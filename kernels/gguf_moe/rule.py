"""The routed lanes' tiles, chosen without the ids. sweeps/moe.yaml times them against others."""

import math

from mkbench import Gpu

from ..gguf_gemm.plan import Plan, Problem
from ..gguf_gemm.rule import Knobs, plans_for

WIDEST = 320
LEAST_WAVES = 4  # of the widest tiles, or the last wave wastes more than they save
TALL_ROWS = 48  # for each expert, on average
LEAST_SLICE_K_TILES = 4


def fitted(gpu: Gpu, problem: Problem, tokens: int, knobs: Knobs) -> Plan:
    """Pick the plan that is nearest to the wanted tile. A unit narrows that to its own rows."""
    rows = problem.slots / problem.most_groups
    tile_m, tile_n = min(64, 2 ** math.ceil(math.log2(tokens))), 128
    if rows > TALL_ROWS:
        tile_m, tile_n = 128, 256 if problem.weight_rows % 256 == 0 else 128
    elif tile_m == 64 and problem.weight_rows % WIDEST == 0:
        units = problem.most_groups * problem.weight_rows // WIDEST
        tile_n = WIDEST if units >= LEAST_WAVES * gpu.sms else 128  # which gathers x less often

    def distance(plan: Plan) -> tuple[float, float, float]:
        room = plan.sms * plan.blocks_per_sm // plan.tiles
        ksr = min(room, problem.k_tiles // LEAST_SLICE_K_TILES)
        return abs(plan.tile_m - tile_m), abs(plan.tile_n - tile_n), abs(plan.ksr - ksr)

    return min(plans_for(gpu, problem, knobs), key=distance)
