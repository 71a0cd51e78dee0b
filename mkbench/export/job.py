"""Plans and compiles one shape for export. It launches nothing, and imports torch only when run."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mkbench.engine.bench import Bench
from mkbench.engine.job import Working
from mkbench.errors import BadInput, MkbenchError
from mkbench.export.model import Exported, Test
from mkbench.spec.gpu import Gpu
from mkbench.spec.loader import explain
from mkbench.spec.steps import Unsupported
from mkbench.spec.sweep import Shape, Sweep, Variant, shape_text

if TYPE_CHECKING:
    from mkbench.engine.case import Case
    from mkbench.export.describe import Described


def export(
    bench: Bench, sweep: Sweep, shape: Shape, variant: Variant, gpu: Gpu, with_test: bool
) -> tuple[Exported, Test | None]:
    from mkbench.export.known_answer import known_answer

    if gpu.from_ptx:
        raise BadInput("an export holds machine code; unset MKBENCH_ARCH, and use --arch")
    bench.tell(Working("planning", patient=True))
    case = bench.stage(sweep, shape).case_to_plan()
    try:
        described = _described(bench, variant, gpu, case)
        exported = _general(bench, variant, gpu, case, described.exported(shape))
        if not with_test:
            return exported, None
        lane = bench.loaded.family.lane(variant.lane)
        test = known_answer(exported, described, case.inputs, case.want(lane), lane.deterministic)
    except MkbenchError:
        raise
    except Exception as error:
        cause = error if isinstance(error, Unsupported) else explain(error, bench.loaded.folder)
        raise BadInput(f"{variant} cannot be exported at {shape_text(shape)}: {cause}") from error
    return exported, test


def _described(bench: Bench, variant: Variant, gpu: Gpu, case: "Case") -> "Described":
    from mkbench.export.describe import Described
    from mkbench.runtime.program import Program

    plan = case.plan(variant, bench.loaded.folder, gpu)
    return Described(Program(plan, bench.compiler), case.inputs)


def _general(bench: Bench, variant: Variant, gpu: Gpu, case: "Case", first: Exported) -> Exported:
    """Plans on other values, to see that the launches hold for any, and which floats may vary."""
    from mkbench.export.describe import with_number

    describe = partial(_described, bench, variant, gpu)
    other = describe(case.with_inputs(case.redrawn(0).tensors)).exported(first.shape)
    if replace(other, knobs=first.knobs) != first:
        raise Unsupported("its launches depend on the contents of its tensors")
    for name, value in [*first.fixed.items()]:
        if isinstance(value, float):
            changed = case.with_inputs({name: 0.75 * value or 0.75})
            first = with_number(first, describe(changed).exported(first.shape), name)
    return first
