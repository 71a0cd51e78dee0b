"""A torch product for each expert, on weights that were dequantised beforehand."""

from itertools import accumulate

import torch
from torch import Tensor

from mkbench import Call, Gpu, Step
from mkbench.spec.family import LaneFunction

from ..gguf_gemm.layer import Layer
from ..gguf_gemm.peers import finish, float_weights
from .reference import rows_of, slots_by_expert


def loop_in_type(dtype: torch.dtype) -> LaneFunction:
    """x is converted and the ids are sorted beforehand, or no graph could hold the loop."""

    def lane(
        gpu: Gpu,
        x: Tensor,
        ids: Tensor,
        w: Tensor,
        up: Tensor | None = None,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
    ) -> list[Step]:
        layer, groups = Layer(x, w, up, bias, residual), dict(slots_by_expert(ids, len(w)))
        ends = list(accumulate(map(len, groups.values()), initial=0))
        is_lost = (ids < 0) | (ids >= len(w))
        order = torch.cat([*groups.values(), is_lost.flatten().nonzero()[:, 0]])
        places = order.argsort().view_as(ids)

        def loop(
            x: Tensor,
            weights: Tensor,
            rows: Tensor,
            places: Tensor,
            addend: Tensor | None,
            lost: Tensor | None,
            y: Tensor,
        ) -> None:
            gathered = x.flatten(0, -2)[rows]
            sums = gathered.new_empty((len(rows), weights.shape[1]))
            for expert, start, end in zip(groups, ends, ends[1:], strict=False):
                torch.mm(gathered[start:end], weights[expert].T, out=sums[start:end])
            finish(sums[places], addend, y)
            if lost is not None:
                y.masked_fill_(lost, 0)

        addend = residual if bias is None else bias[ids.clamp(0, len(w) - 1)]
        routing = (
            rows_of(order, x, ids),
            places,
            addend,
            is_lost[..., None] if is_lost.any() else None,
        )
        args = (x.to(dtype), float_weights(w, up, dtype), *routing, layer.y(*ids.shape))
        return [Call(loop, args=args, needs_gpu=dtype != torch.float32)]

    return lane
