"""Checks the variants of one shape, and then reads the stamps of those that are right."""

from mkbench.engine.bench import Bench
from mkbench.engine.job import Job, Part


def check_and_stamp(bench: Bench, part: Part) -> None:
    from mkbench.engine.timing.stamps import stamp_shape

    stamp_shape(bench.stage(part.sweep, part.shape), part.variants)


STAMPS = Job("stamps", check_and_stamp, times_in=None, cpu_stand_in=False)
