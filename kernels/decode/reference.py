"""A whole step, each stage of which is exact and then rounded to the model's type."""

from typing import Any

from mkbench.spec.family import Named

from .model import Model, embedded
from .stages import Stages


def whole_step(**inputs: Any) -> Named:
    model = Model.of(inputs)
    return _step(Stages(model, model.quantised))


def unquantised_step(**inputs: Any) -> Named:
    return _step(Stages(Model.of(inputs), quantises=False))


def _step(stages: Stages) -> Named:
    model, rows = stages.model, stages.rows
    made = {k: model.cache.new_empty(out.shape) for k, out in model.outputs().items()}
    residual, q, attended, activated, logits = made.values()
    cache, active = model.cache.clone(), rows.active
    residual[0] = embedded(model.embedding, model.tokens)
    for layer in range(model.layers):
        before, between, after = residual[2 * layer : 2 * layer + 3]
        queries, cached = stages.queries_and_cached(layer, before)
        q[layer] = queries.value
        new = cached.value[active].to(cache.dtype)
        cache[layer][rows.pages[active], :, rows.offsets[active]] = new
        attended[layer] = stages.attended(q[layer], cache[layer]).value
        between.copy_(stages.added("o", layer, attended[layer], before).value)
        activated[layer] = stages.activated(layer, between).value
        after.copy_(stages.added("down", layer, activated[layer], between).value)
    logits.copy_(stages.logits(residual[-1]).value)
    return made | dict(cache=cache)
