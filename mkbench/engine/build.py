"""Plans and compiles one shape's lanes for several architectures. Nothing is launched."""

from collections.abc import Callable, Sequence

import torch

from mkbench.engine.case import Case, timed_case
from mkbench.engine.messages import Working
from mkbench.engine.trial import UNBUILDABLE, classify
from mkbench.errors import BadInput, MkbenchError
from mkbench.judge.build import Built
from mkbench.runtime.compiler import Compiler
from mkbench.runtime.plan import Plan
from mkbench.runtime.program import Program
from mkbench.spec.gpu import Gpu
from mkbench.spec.loader import Loaded, explain
from mkbench.spec.sweep import Shape, Sweep, Variant, shape_text

CPU = torch.device("cpu")


class NoInputs(BadInput):
    """The family's own code failed to make them."""


def case_to_plan(loaded: Loaded, sweep: Sweep, shape: Shape, on: torch.device = CPU) -> Case:
    try:
        return timed_case(loaded.family, sweep.data_for(shape), shape, sweep.seed, on)
    except MkbenchError:
        raise
    except Exception as error:
        cause = explain(error, loaded.folder)
        raise NoInputs(f"no inputs for shape {shape_text(shape)}: {cause}") from error


def build_shape(
    loaded: Loaded,
    compiler: Compiler,
    sweep: Sweep,
    shape: Shape,
    gpus: Sequence[Gpu],
    tell: Callable[[object], None],
    on: torch.device = CPU,
) -> list[Built]:
    tell(Working("planning", patient=True))
    case = case_to_plan(loaded, sweep, shape, on)
    plans: dict[tuple[Gpu, Variant], Plan | BaseException] = {}
    for gpu in gpus:
        for variant in sweep.variants:
            try:
                plans[gpu, variant] = case.plan(variant, loaded.folder, gpu)
            except (Exception, SystemExit) as error:
                plans[gpu, variant] = error
    jobs = (job for plan in plans.values() if isinstance(plan, Plan) for job in plan.jobs.values())
    compiler.compile_all(jobs, lambda n, of: tell(Working(f"compiling {n}/{of}", patient=True)))

    built = []
    for (gpu, variant), plan in plans.items():
        subject = (gpu.arch, shape, variant.lane, variant.knobs)
        try:
            if isinstance(plan, BaseException):
                raise plan
            built.append(Built(*subject, "ok", launches=Program(plan, compiler).describe()))
        except MkbenchError:
            raise
        except (Exception, SystemExit) as error:
            unbuildable = isinstance(error, UNBUILDABLE)
            built.append(Built(*subject, *classify(error, loaded), unbuildable=unbuildable))
    return built
