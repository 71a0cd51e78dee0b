"""The CUDA lanes, which differ only in how they stage x."""

from torch import Tensor

from mkbench import Gpu, Step
from mkbench.spec.cost import Auto
from mkbench.spec.family import LaneFunction
from mkbench.spec.templates import instance

from . import launches
from .launches import Staging
from .layer import Layer
from .plan import Plan, Problem
from .rule import Knobs, quickest


def staged_by(staging: Staging) -> LaneFunction:
    def lane(
        gpu: Gpu,
        x: Tensor,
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
        problem = Problem(layer.format, layer.weight_rows, layer.k, len(x))
        return steps(layer, staging, quickest(gpu, problem, Knobs(tile_m, tile_n, ksr, wgmma)))

    return lane


def steps(layer: Layer, staging: Staging, plan: Plan) -> list[Step]:
    y, rows = layer.y(layer.x_rows), launches.x_rows(layer)
    kernel = instance("gguf::dense", launches.config(layer, plan))
    return [
        launches.stage(plan.gpu, layer, staging),
        launches.product("dense.cu", kernel, layer, plan, y, rows),
    ]
