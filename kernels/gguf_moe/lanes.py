"""The CUDA lanes: stage, route and multiply. No plan depends on the values of the ids."""

from dataclasses import replace

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Scratch, Step
from mkbench.spec.family import LaneFunction

from ..gguf_gemm import launches
from ..gguf_gemm.launches import Staging
from ..gguf_gemm.layer import Layer
from ..gguf_gemm.plan import Plan

ROUTE_THREADS = 1024


def staged_by(staging: Staging) -> LaneFunction:
    def lane(
        gpu: Gpu,
        x: Tensor,
        ids: Tensor,
        w: Tensor,
        up: Tensor | None = None,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        *,
        tile_m: int = 32,
        tile_n: int = 128,
    ) -> list[Step]:
        layer = Layer(x, w, up, bias, residual)
        return steps(
            layer, ids, staging, Plan(gpu, layer.format, layer.weight_rows, layer.k, tile_m, tile_n)
        )

    return lane


def steps(layer: Layer, ids: Tensor, staging: Staging, plan: Plan) -> list[Step]:
    slots, experts = ids.numel(), len(layer.w)
    used = min(slots, experts)
    row_tiles = used + (slots - used) // plan.tile_m  # at most
    routing = (
        Scratch("sorted", (slots, 2), torch.int32),
        Scratch("row_tiles", (row_tiles, 2), torch.int32),
        Scratch("totals", (2,), torch.int32),
    )
    sharing = dict(SLOTS_PER_ROW=slots // layer.x_rows, K=layer.k)
    route = Launch(
        "route.cu",
        "gguf::route",
        grid=1,
        block=ROUTE_THREADS,
        args=(ids, launches.x_rows(layer), *routing, slots),
        carveout=100,
        pdl=True,
        defines=sharing | dict(EXPERTS=experts, TILE_M=plan.tile_m),
    )
    product = launches.product("routed", layer, plan, layer.y(*ids.shape), row_tiles, *routing)
    product = replace(product, defines={**product.defines, **sharing})
    return [launches.stage(layer, staging), route, product]
