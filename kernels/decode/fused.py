"""Builds lane `fused`: for each layer four GEMMs, which do all its small work, and attention."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from mkbench import Address, Gpu, InOut, Launch, Scratch, Step, Struct, Unsupported, once_per_input
from mkbench.formats.chunks import Problem, pack_chunks
from mkbench.spec.cost import Auto, require_sm80, shared_limit

from ..sparse_attention import plan as attention
from ..sparse_attention.launches import launches_for
from ..sparse_attention.paging import INT32, block_table
from ..w4a8 import fusions
from ..w4a8.plan import BLOCKS_PER_SM
from ..w4a8.rule import Trigger
from .model import Model

BEGIN_THREADS = 256
SPREAD = ("o", "down")  # every second GEMM has one block for each SM, and so have those between
# Up to here qkv triggers late. With an early trigger it would have no producer warp, and so many
# registers that it would not fit beside down, start late, and put two blocks on some SMs.
LATE_QKV_ROWS = 8
ATTENTION_STAGES = 5  # with fewer, two of its blocks fit beside qkv, and leave other SMs idle


def fused(
    gpu: Gpu,
    *,
    qkv_trigger: Trigger = "auto",
    o_trigger: Trigger = "late",
    cluster: int | Auto = "auto",
    parts: int | Auto = "auto",
    stages: int | Auto = "auto",
    **inputs: Any,
) -> list[Step]:
    """The triggers are those of w4a8's lane v2, and the other knobs those of sparse attention."""
    model = Model.of(inputs)
    require_sm80(gpu)
    if model.cache[0].numel() // model.head_size > INT32.max:
        raise Unsupported("a layer of the cache may have at most 2^31 times the head size")
    problem = attention.Problem(
        model.batch, model.heads, model.kv_heads, model.head_size, model.context
    )
    attending = attention.plan_for(gpu, problem, cluster, parts, stages)
    if stages == "auto" and gpu.has_pdl:
        beside_o = shared_limit(gpu, BLOCKS_PER_SM) - fusions.SHARED_STEP_BYTES
        attending = attending.deepened(ATTENTION_STAGES, beside_o)
    if qkv_trigger == "auto" and model.batch <= LATE_QKV_ROWS:
        qkv_trigger = "late"
    step = Builder(gpu, model, attending, dict(qkv=qkv_trigger, o=o_trigger))
    layers = (launch for layer in range(model.layers) for launch in step.layer(layer))
    return [step.begin(), *layers, step.head()]


@once_per_input
def packed(codes: Tensor, scales: Tensor, run: int) -> list[Tensor]:
    """Pack each layer's matrix, with the two halves of every `run` of rows taken in turn."""
    order = torch.arange(codes.shape[1], device=codes.device)
    order = order.view(-1, 2, run // 2).mT.flatten() if run else order
    layers = zip(codes, scales.view(torch.uint8), strict=True)
    return [pack_chunks(own[order], bits[order].view(scales.dtype)) for own, bits in layers]


@dataclass(frozen=True)
class Builder:
    gpu: Gpu
    model: Model
    attending: attention.Plan
    triggers: dict[str, Trigger]

    def begin(self) -> Launch:
        model, (vocab, hidden) = self.model, self.model.embedding.shape
        embedding = dict(tokens=model.tokens, embedding=model.embedding, vocab=vocab, hidden=hidden)
        norm = dict(gain=model.gains, gained=self._normed.gained, squares=self._normed.squares)
        lookups = dict(lengths=model.lengths, table=block_table(model.table, model.cache[0]))
        sizes = {k: getattr(model, k) for k in ("context", "page", "kv_heads", "head_size")}
        written = dict(residual=self._part("residual", 0), **self._located)
        operands = Struct(**embedding, **norm, **lookups, **sizes, **written, cos_sin=model.cos_sin)
        return Launch(
            "begin.cu",
            "decode::begin",
            grid=model.batch,
            block=BEGIN_THREADS,
            args=(operands,),
            carveout=100,
            pdl=self.gpu.has_pdl,
            name="embedding",
            bytes_read=model.batch * hidden * model.embedding.element_size(),
        )

    def layer(self, layer: int) -> list[Launch]:
        model, seen, slots, angles = self.model, *self._located.values()
        q, attended, activated = (self._part(k, layer) for k in ("q", "attended", "activated"))
        cache = Address(InOut("cache", model.cache), layer * math.prod(model.cache.shape[1:]))
        heads = (model.heads, model.kv_heads, model.head_size, model.page)
        rotate = fusions.rotate_and_cache(*heads, angles=angles, slots=slots, cache=cache)
        operands = dict(q=q, cache=cache, lengths=seen, scale=model.scale)
        attend, *merge = launches_for(
            self.attending, model.cache[0], model.table, attended, None, **operands
        )
        cached = model.batch * model.context * model.token_bytes
        return [
            self._gemm("qkv", layer, self._normed, q, rotate, model.head_size),
            replace(attend, name="attention", bytes_read=cached),
            *(replace(each, name="merge") for each in merge),
            self._adding("o", layer, attended, 2 * layer),
            self._gemm(
                "gate_up",
                layer,
                self._normed,
                activated,
                fusions.swiglu(),
                model.stacks["gate_up"].n,
            ),
            self._adding("down", layer, activated, 2 * layer + 1),
        ]

    def head(self) -> Launch:
        epilogue = fusions.unchanged(self.model.stacks["head"].n)
        return self._gemm("head", 0, self._normed, self._part("logits", 0), epilogue)

    def _adding(self, name: str, layer: int, x: Address, before: int) -> Launch:
        """Add a product to the residual of this number, and prepare the norm that follows."""
        gain = Address(self.model.gains, (before + 1) * self.model.gains.shape[1])
        epilogue = fusions.add_residual(self._part("residual", before), gain, self._normed)
        return self._gemm(name, layer, x, self._part("residual", before + 1), epilogue)

    def _gemm(
        self, name: str, layer: int, x: Any, y: Address, epilogue: fusions.Epilogue, run: int = 0
    ) -> Launch:
        stack = self.model.stacks[name]
        problem = Problem(self.model.batch, stack.n, stack.k)
        weights, alpha = packed(*stack.nvfp4(), run)[layer], self._factors[name][layer]
        trigger = self.triggers.get(name, "auto")
        launch = fusions.fused_launch(
            self.gpu, problem, x, weights, alpha, y, epilogue, trigger, name in SPREAD
        )
        return replace(launch, name=name, bytes_read=problem.weight_bytes)

    def _part(self, output: str, index: int) -> Address:
        out = self.model.outputs()[output]
        return Address(out, index * math.prod(out.shape[1:]))

    @cached_property
    def _factors(self) -> dict[str, list[float]]:
        return {name: stack.factors() for name, stack in self.model.stacks.items()}

    @cached_property
    def _normed(self) -> fusions.Normed:
        batch, hidden = self.model.batch, self.model.embedding.shape[1]
        gained = Scratch("gained", (batch, hidden), torch.bfloat16, temporary=True)
        sums = (batch, hidden // fusions.SQUARES_EACH)
        squares = Scratch("squares", sums, torch.float32, temporary=True)
        return fusions.Normed(gained, squares, self.model.eps)

    @cached_property
    def _located(self) -> dict[str, Scratch]:
        batch, size = self.model.batch, self.model.head_size
        return dict(
            seen=Scratch("seen", (batch,), torch.int32, temporary=True),
            slots=Scratch("slots", (batch,), torch.int32, temporary=True),
            angles=Scratch("angles", (batch, size), torch.float32, temporary=True),
        )
