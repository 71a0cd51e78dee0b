"""Plans and compiles one shape's lanes for several architectures. No GPU is touched."""

from collections.abc import Callable, Sequence

import torch

from mkbench.device.compiler import Compiler
from mkbench.errors import BadInput, MkbenchError
from mkbench.judge.build import Built
from mkbench.run.case import Case
from mkbench.run.messages import Working
from mkbench.run.plan import Plan, make_plan
from mkbench.run.trial import classify
from mkbench.spec.family import Fixture
from mkbench.spec.gpu import Gpu
from mkbench.spec.loader import Loaded, explain
from mkbench.spec.sweep import Shape, Sweep, Variant, shape_text


def cpu_case(loaded: Loaded, shape: Shape, seed: int) -> Case:
    family = loaded.family
    try:
        return Case(family, "random data", Fixture(family.inputs), shape, seed, torch.device("cpu"))
    except Exception as error:
        cause = explain(error, loaded.folder)
        raise BadInput(f"no inputs for shape {shape_text(shape)}: {cause}") from error


def build_shape(
    loaded: Loaded,
    compiler: Compiler,
    sweep: Sweep,
    shape: Shape,
    gpus: Sequence[Gpu],
    tell: Callable[[object], None],
) -> list[Built]:
    tell(Working("planning", patient=True))
    case = cpu_case(loaded, shape, sweep.seed)
    plans: dict[tuple[Gpu, Variant], Plan | Exception] = {}
    for gpu in gpus:
        for variant in sweep.variants:
            try:
                plans[gpu, variant] = make_plan(case, variant, loaded.folder, gpu)
            except Exception as error:
                plans[gpu, variant] = error
    jobs = (job for plan in plans.values() if isinstance(plan, Plan) for job in plan.jobs.values())
    compiler.compile_all(jobs, lambda n, of: tell(Working(f"compiling {n}/{of}", patient=True)))

    built = []
    for (gpu, variant), plan in plans.items():
        subject = (gpu.arch, shape, variant.lane, variant.knobs)
        try:
            if isinstance(plan, Exception):
                raise plan
            built.append(Built(*subject, "ok", launches=plan.describe(compiler)))
        except MkbenchError:
            raise
        except Exception as error:
            built.append(Built(*subject, *classify(error, loaded)))
    return built
