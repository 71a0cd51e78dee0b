"""Holds each stage to what the lane's own earlier stages gave it.

One rounding that falls the other way changes a quantised activation by a sixteenth, and the next
layers make more of that. So right lanes end far apart, and no bound on the logits alone would do.
"""

from collections.abc import Iterator

from torch import Tensor

from mkbench import same_bits, within
from mkbench.spec.checks import other_bits
from mkbench.spec.family import Named

from .model import Model, embedded
from .stages import Stages


def each_stage(got: Named, want: Named, inputs: Named) -> str | None:
    model = Model.of(inputs)
    return _first_fault(Stages(model, model.quantised), got)


def unquantised(got: Named, want: Named, inputs: Named) -> str | None:
    return _first_fault(Stages(Model.of(inputs), quantises=False), got)


def _first_fault(stages: Stages, got: Named) -> str | None:
    return next((f"{where}: {fault}" for where, fault in _faults(stages, got) if fault), None)


def _faults(stages: Stages, got: Named) -> Iterator[tuple[str, str | None]]:
    model, residual = stages.model, got["residual"]
    yield "the embedding", same_bits(residual[0], embedded(model.embedding, model.tokens))
    for layer in range(model.layers):
        for stage, fault in _layer_faults(stages, got, layer):
            yield f"layer {layer}'s {stage}", fault
    yield "the logits", within(got["logits"], *stages.logits(residual[-1]))


def _layer_faults(stages: Stages, got: Named, layer: int) -> Iterator[tuple[str, str | None]]:
    before, between, after = got["residual"][2 * layer : 2 * layer + 3]
    q, cache, attended, activated = (got[k][layer] for k in ("q", "cache", "attended", "activated"))
    rows = stages.rows
    queries, cached = stages.queries_and_cached(layer, before)
    yield "queries", within(q, *queries)
    written = cache[rows.pages, :, rows.offsets].where(rows.active[:, None, None], cached.value)
    yield "new keys and values", within(written, *cached)
    yield "cache", _stray_write(stages, cache, layer)
    yield "attention", within(attended, *stages.attended(q, cache))
    yield "residual after attention", within(between, *stages.added("o", layer, attended, before))
    yield "SwiGLU", within(activated, *stages.activated(layer, between))
    yield "residual after the MLP", within(after, *stages.added("down", layer, activated, between))


def _stray_write(stages: Stages, cache: Tensor, layer: int) -> str | None:
    rows = stages.rows
    changed = other_bits(cache, stages.model.cache[layer]).any(3).any(1)
    changed[rows.pages[rows.active], rows.offsets[rows.active]] = False
    if not changed.any():
        return None
    page, token = changed.nonzero()[0].tolist()
    return f"token {token} of page {page} has changed, and is no row's new token"
