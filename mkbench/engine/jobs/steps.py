"""Checks the variants of one shape, and then times each step of those that are right."""

from mkbench.engine.bench import Bench
from mkbench.engine.job import Job, Part


def check_and_time_steps(bench: Bench, part: Part) -> None:
    from mkbench.engine.timing.steps import time_steps

    time_steps(bench.stage(part.sweep, part.shape), part.variants)


STEPS = Job("steps", check_and_time_steps, times_in=None, cpu_stand_in=False)
