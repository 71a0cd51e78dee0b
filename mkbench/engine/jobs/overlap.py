"""Times one variant's shapes in turn, beside a background cell."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mkbench.engine.bench import Bench
from mkbench.engine.job import Job, Part
from mkbench.spec.loader import load_another
from mkbench.spec.sweep import Sweep, Variant


@dataclass(frozen=True)
class Background:
    """The cell that owns the GPU meanwhile."""

    folder: Path
    sweep: Sweep  # of one shape and one variant
    cpu_lane: str | None  # to stand in for it on the CPU


def time_beside(background: Background, bench: Bench, part: Part) -> None:
    from mkbench.engine.timing.overlap import overlap

    bench.beside = bench.beside or load_another(background.folder, bench.loaded)
    (shape,), (other,), (own,) = background.sweep.shapes, background.sweep.variants, part.variants
    if not bench.cuda and background.cpu_lane not in (None, other.lane):
        other = Variant(str(background.cpu_lane))
    behind = replace(bench.stage(background.sweep, shape), loaded=bench.beside)
    overlap([bench.stage(part.sweep, each) for each in part.shapes], own, behind, other)


def overlap_job(background: Background) -> Job:
    return Job("overlap", partial(time_beside, background), times_in=("single",))
