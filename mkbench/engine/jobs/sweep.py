"""Checks the variants of one shape, and then times those that are right."""

from mkbench.engine.bench import Bench
from mkbench.engine.job import Job, Part


def check_and_time(bench: Bench, part: Part) -> None:
    from mkbench.engine.timing.race import race_shape

    race_shape(bench.stage(part.sweep, part.shape, part.sweep.regimes), part.variants)


SWEEP = Job("sweep", check_and_time, times_in=None)
