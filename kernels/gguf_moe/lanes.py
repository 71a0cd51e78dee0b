"""Routes and multiplies a staged x, with tiles that do not depend on the values of the ids."""

import math

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Scratch
from mkbench.spec.templates import instance

from ..gguf_gemm.lanes import config, product, x_rows
from ..gguf_gemm.layer import Layer
from ..gguf_gemm.plan import Plan, Problem
from ..gguf_gemm.rule import Knobs, plans_for

ROUTE_THREADS, MOST_ROUTE_BLOCKS = 1024, 64
WIDEST = 320  # sweeps/moe.yaml times the tiles that these limits choose against others
LEAST_WAVES = 4  # of the widest tiles, or the last wave wastes more than they save
TALL_ROWS = 48  # for each expert, on average
LEAST_SLICE_K_TILES = 4


def routed(gpu: Gpu, layer: Layer, knobs: Knobs, ids: Tensor) -> list[Launch]:
    slots, experts = ids.numel(), len(layer.w)
    problem = Problem(layer.format, layer.weight_rows, layer.k, slots, experts)
    plan = fitted(gpu, problem, len(ids), knobs)
    routing = (
        Scratch("sorted", (slots, 2), torch.int32, temporary=True),
        Scratch("row_tiles", (plan.row_tiles, 2), torch.int32, temporary=True),
        Scratch("totals", (2,), torch.int32, temporary=True),
    )
    slots_per_row = slots // layer.x_rows
    route = Launch(
        "route.cu",
        instance("gguf::route", experts, plan.tile_m, slots_per_row),
        grid=min(math.ceil(slots / ROUTE_THREADS), MOST_ROUTE_BLOCKS),
        block=ROUTE_THREADS,
        args=(ids, x_rows(layer), *routing, slots),
        carveout=100,
        pdl=gpu.has_pdl,
    )
    kernel = instance("gguf::routed", config(layer, plan), slots_per_row)
    return [route, product("routed.cu", kernel, layer, plan, layer.y(*ids.shape), *routing)]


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
