"""A torch product for each expert, on weights that were dequantised beforehand."""

from itertools import accumulate

import torch
from torch import Tensor

from mkbench import Call, Gpu, Step
from mkbench.spec.family import call_with

from ..gguf_gemm.layer import Layer
from ..gguf_gemm.peers import finish, float_weights
from .reference import rows_of, slots_by_expert

# The sorted slots' rows of x, each slot's place among them, and the slots that have no valid id.
Routes = tuple[Tensor, Tensor, Tensor | None]


def loop_in_type(dtype: torch.dtype, gpu: Gpu, ids: Tensor, **inputs: Tensor) -> list[Step]:
    """Convert x and sort the ids beforehand too, or no graph could hold the loop."""
    layer = call_with(Layer, inputs)
    experts = len(layer.w)
    groups = dict(slots_by_expert(ids, experts))
    ends = list(accumulate(map(len, groups.values()), initial=0))
    is_lost = (ids < 0) | (ids >= experts)
    order = torch.cat([*groups.values(), is_lost.flatten().nonzero()[:, 0]])

    def loop(x: Tensor, weights: Tensor, routes: Routes, addend: Tensor | None, y: Tensor) -> None:
        rows, places, lost = routes
        gathered = x.flatten(0, -2)[rows]
        sums = gathered.new_empty((len(rows), weights.shape[1]))
        for expert, start, end in zip(groups, ends, ends[1:], strict=False):
            torch.mm(gathered[start:end], weights[expert].T, out=sums[start:end])
        finish(sums[places], addend, y)
        if lost is not None:
            y.masked_fill_(lost, 0)

    lost = is_lost[..., None] if is_lost.any() else None
    routes = (rows_of(order, layer.x, ids), order.argsort().view_as(ids), lost)
    addend = layer.residual if layer.bias is None else layer.bias[ids.clamp(0, experts - 1)]
    weights = float_weights(layer.w, layer.up, dtype)
    args = (layer.x.to(dtype), weights, routes, addend, layer.y(*ids.shape))
    return [Call(loop, args=args, needs_gpu=dtype != torch.float32)]
