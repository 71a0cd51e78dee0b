"""Checks one cell, and launches it for a profiler that watches the process."""

from functools import partial

from mkbench.engine.bench import Bench
from mkbench.engine.job import Job, Part
from mkbench.engine.jobs.exact import check


def launch_for_profiler(bench: Bench, part: Part) -> None:
    from mkbench.engine.bare import launch_profiled

    launch_profiled(bench.stage(part.sweep, part.shape), *part.variants)


PROFILE = Job("profile", partial(check, launches=None), times_in=("single",))
