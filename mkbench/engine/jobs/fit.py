"""Refits the constants of a family's cost model to the times in a record."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mkbench.engine.bench import Bench
from mkbench.errors import BadInput
from mkbench.record.types import Record
from mkbench.spec.fitted import fitted_path
from mkbench.spec.gpu import Gpu
from mkbench.spec.loader import explain
from mkbench.spec.steps import Unsupported

# Doubling a constant costs as much as this error in one plan's log time. So a constant that the
# record does not determine stays near its present value.
PULL = 0.05
MOST_STEPS, DELTA = 30, 1e-4


@dataclass(frozen=True)
class Fit:
    plans: int
    present: dict[str, float]
    fitted: dict[str, float]
    error_before: float  # the root mean square of log(estimate / time)
    error_after: float
    regret_before: float  # the geomean over the shapes, of the recorded plan that it would pick
    regret_after: float
    path: Path  # where the fitted constants take effect


def fit(bench: Bench, record: Record, regime: str) -> Fit:
    family, lane = bench.loaded.outline.name, next(iter(bench.loaded.family.lanes))
    if not (model := bench.loaded.family.cost_model):
        raise BadInput(f"{family} has no cost model, so there is nothing to fit")
    times: dict[Any, list[float]] = {}  # by plan, since several cells may have had the same one
    rivals: dict[str, set[Any]] = {}  # the plans of each shape
    try:
        gpu = msgspec.convert(record.run.gpu, Gpu)
        for cell in record.cells:
            timed = (cell.lane, cell.regime, cell.status) == (lane, regime, "ok")
            if timed and cell.median_us and not cell.disturbed:
                shape = bench.loaded.outline.defaults | cell.shape
                with suppress(Unsupported):
                    plan = model.recorded_plan(gpu, shape, cell.launches[-1]["knobs"])
                    times.setdefault(plan, []).append(cell.median_us)
                    rivals.setdefault(repr(shape), set()).add(plan)
    except (LookupError, TypeError, ValueError) as error:
        cause = explain(error, bench.loaded.folder)
        raise BadInput(f"the record's GPU or launches do not suit {family}: {cause}") from error
    if not times:
        raise BadInput(f"the record has no time of {lane} in {regime} that the cost model covers")
    measured = np.array([np.median(each) for each in times.values()])
    measured *= gpu.sm_mhz if model.in_clocks else 1
    present = asdict(model.constants_for(gpu))

    def errors(values: Any) -> Any:
        constants = replace(model.constants, **dict(zip(present, values.tolist(), strict=True)))
        return np.log([model.terms(gpu, plan, constants) for plan in times] / measured)

    start = np.array([*present.values()], float)
    # A constant that is zero has no size of its own, so it moves on the scale of the times.
    found = _least_squares(errors, start, np.where(start > 0, start, measured.min()))
    before, after = (float(np.sqrt(np.mean(errors(each) ** 2))) for each in (start, found))
    groups = [np.array([plan in own for plan in times]) for own in rivals.values()]
    regrets = (_regret(np.log(measured), errors(each), groups) for each in (start, found))
    fitted, path = (
        dict(zip(present, found.tolist(), strict=True)),
        fitted_path(gpu.name, model.constants),
    )
    return Fit(len(times), present, fitted, before, after, next(regrets), next(regrets), path)


def _regret(log_times: Any, errors: Any, groups: list[Any]) -> float:
    losses = [
        log_times[own][np.argmin((log_times + errors)[own])] - log_times[own].min()
        for own in groups
    ]
    return float(np.expm1(np.mean(losses)))


def _least_squares(errors: Callable[[Any], Any], start: Any, scales: Any) -> Any:
    """Take Gauss-Newton steps, which keep every value at or above zero, while they help."""

    def residuals(values: Any) -> Any:
        return np.concatenate([errors(values), PULL * (values - start) / scales])

    values = start
    for _ in range(MOST_STEPS):
        now = residuals(values)
        slopes = np.array([residuals(values + DELTA * row) - now for row in np.diag(scales)])
        slopes[(values == 0) & (slopes @ now > 0)] = 0  # those that would go below zero stay
        step = np.linalg.lstsq(slopes.T / DELTA, -now, rcond=None)[0] * scales
        tries = (np.maximum(values + step / 2**halvings, 0) for halvings in range(8))
        goal = (1 - DELTA) * np.linalg.norm(now)
        better = next((each for each in tries if np.linalg.norm(residuals(each)) < goal), None)
        if better is None:
            break
        values = better
    return values
