"""Runs a command's job on a problem: first the set's own check, and then the whole engine."""

import gc
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mkbench.engine.bench import Bench
from mkbench.engine.job import Job, Part, Working
from mkbench.problems.target import Entry
from mkbench.spec.outline import Outline


def on_problem(job: Job, *, until_failure: bool = False) -> Job:
    """With `until_failure`, a part ends as soon as a solution has failed."""
    work = partial(_work, job, until_failure)
    return replace(job, work=work, cpu_stand_in=False)


def _work(job: Job, until_failure: bool, bench: Bench, part: Part) -> None:
    from mkbench.problems.trials import judge_part

    judge_part(job, bench, part, until_failure)


def take_problem(bench: Bench, entry: Entry) -> Outline:
    """Gives a worker its next problem, and frees all that the last one held."""
    from mkbench.problems.family import LoadedProblem

    with suppress(AttributeError):  # a new worker has none
        if isinstance(bench.loaded, LoadedProblem):
            bench.loaded.imports.close()
        del bench.loaded
    if bench.cuda:
        bench.cuda.release_memory()
    else:
        gc.collect()
    bench.tell(Working("importing the problem"))
    bench.loaded = entry.load()
    return bench.loaded.outline
