"""The CUDA lanes: stage, route and multiply. No plan depends on the values of the ids."""

import math

import torch
from torch import Tensor

from mkbench import Gpu, Launch, Scratch, Step
from mkbench.spec.cost import Auto
from mkbench.spec.family import LaneFunction
from mkbench.spec.templates import instance

from ..gguf_gemm import launches
from ..gguf_gemm.launches import Staging
from ..gguf_gemm.layer import Layer
from ..gguf_gemm.plan import Plan, Problem
from ..gguf_gemm.rule import Knobs
from .rule import fitted

ROUTE_THREADS, MOST_ROUTE_BLOCKS = 1024, 64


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
        tile_m: int | Auto = "auto",
        tile_n: int | Auto = "auto",
        ksr: int | Auto = "auto",
        wgmma: bool | Auto = "auto",
    ) -> list[Step]:
        layer = Layer(x, w, up, bias, residual)
        problem = Problem(layer.format, layer.weight_rows, layer.k, ids.numel(), len(w))
        plan = fitted(gpu, problem, len(x), Knobs(tile_m, tile_n, ksr, wgmma))
        return steps(layer, ids, staging, plan)

    return lane


def steps(layer: Layer, ids: Tensor, staging: Staging, plan: Plan) -> list[Step]:
    slots, experts = ids.numel(), len(layer.w)
    routing = (
        Scratch("sorted", (slots, 2), torch.int32),
        Scratch("row_tiles", (plan.row_tiles, 2), torch.int32),
        Scratch("totals", (2,), torch.int32),
    )
    slots_per_row = slots // layer.x_rows
    route = Launch(
        "route.cu",
        instance("gguf::route", experts, plan.tile_m, slots_per_row),
        grid=min(math.ceil(slots / ROUTE_THREADS), MOST_ROUTE_BLOCKS),
        block=ROUTE_THREADS,
        args=(ids, launches.x_rows(layer), *routing, slots),
        carveout=100,
        pdl=True,
    )
    kernel = instance("gguf::routed", launches.config(layer, plan), slots_per_row)
    product = launches.product("routed.cu", kernel, layer, plan, layer.y(*ids.shape), *routing)
    return [launches.stage(plan.gpu, layer, staging), route, product]
