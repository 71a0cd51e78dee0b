"""Plans and compiles one shape's lanes for several architectures. Nothing is launched."""

from collections.abc import Sequence

from mkbench.engine.job import Working
from mkbench.engine.trial import UNBUILDABLE, Stage, classify
from mkbench.errors import MkbenchError
from mkbench.judge.build import Built
from mkbench.runtime.plan import Plan
from mkbench.runtime.program import Program
from mkbench.spec.gpu import Gpu
from mkbench.spec.sweep import Variant


def build_shape(stage: Stage, gpus: Sequence[Gpu]) -> list[Built]:
    stage.tell(Working("planning", patient=True))
    case, loaded = stage.case_to_plan(), stage.loaded
    plans: dict[tuple[Gpu, Variant], Plan | BaseException] = {}
    for gpu in gpus:
        for variant in stage.sweep.variants:
            try:
                plans[gpu, variant] = case.plan(variant, loaded.folder, gpu)
            except (Exception, SystemExit) as error:
                plans[gpu, variant] = error
    stage.compile(plan for plan in plans.values() if isinstance(plan, Plan))

    built = []
    for (gpu, variant), plan in plans.items():
        subject = (gpu.arch, stage.shape, variant.lane, variant.knobs)
        try:
            if isinstance(plan, BaseException):
                raise plan
            built.append(Built(*subject, "ok", launches=Program(plan, stage.compiler).describe()))
        except MkbenchError:
            raise
        except (Exception, SystemExit) as error:
            unbuildable = isinstance(error, UNBUILDABLE)
            built.append(Built(*subject, *classify(error, loaded), unbuildable=unbuildable))
    return built
