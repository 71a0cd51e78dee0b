"""The CUDA lanes, which differ only in how they stage x."""

import math
from typing import Literal

from torch import Tensor

from mkbench import Gpu, Step
from mkbench.spec.family import LaneFunction

from . import launches
from .launches import Staging
from .layer import Layer
from .plan import Plan

Auto = Literal["auto"]


def staged_by(staging: Staging) -> LaneFunction:
    def lane(
        gpu: Gpu,
        x: Tensor,
        w: Tensor,
        up: Tensor | None = None,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        *,
        tile_m: int = 128,
        tile_n: int = 128,
    ) -> list[Step]:
        layer = Layer(x, w, up, bias, residual)
        return steps(
            layer, staging, Plan(gpu, layer.format, layer.weight_rows, layer.k, tile_m, tile_n)
        )

    return lane


def steps(layer: Layer, staging: Staging, plan: Plan) -> list[Step]:
    m = layer.x_rows
    row_tiles, rows = math.ceil(m / plan.tile_m), launches.x_rows(layer)
    return [
        launches.stage(layer, staging),
        launches.product("dense", layer, plan, layer.y(m), row_tiles, rows),
    ]
