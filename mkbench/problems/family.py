"""Makes an ordinary family of a problem and its solutions."""

from dataclasses import dataclass
from typing import Any

import torch

from mkbench.bound.reference import Reference
from mkbench.errors import BadInput, CannotJudge
from mkbench.problems.arguments import FORM
from mkbench.problems.definitions import Defined
from mkbench.problems.entrant import Entrant
from mkbench.problems.gpumode import GpuMode
from mkbench.problems.importing import Imports
from mkbench.problems.kernelbench import KernelBench
from mkbench.problems.oracle import Oracle, halved
from mkbench.problems.problem import Problem
from mkbench.problems.target import REFERENCE, Entry, ModelFile
from mkbench.problems.task_file import Task
from mkbench.spec.family import Family, Fixture, Lane, Named
from mkbench.spec.loader import Loaded
from mkbench.spec.outline import outline
from mkbench.spec.steps import Unsupported, Value


@dataclass(frozen=True)
class LoadedProblem(Loaded):
    oracle: Oracle
    entrants: dict[str, Entrant]  # by lane
    imports: Imports
    follows_inputs = True


def load_problem(entry: Entry) -> LoadedProblem:
    """Imports the problem. A solution is imported when it is first needed, and fails alone."""
    imports = Imports()
    try:
        oracle = Oracle(_problem(entry, imports), entry.own_tolerance)
    except (Exception, SystemExit) as error:
        imports.close()
        if isinstance(error, BadInput | CannotJudge):
            raise
        raise BadInput(
            f"{entry.problem.path} cannot be loaded: {imports.explain(error)}"
        ) from error
    paths = {**entry.solutions, REFERENCE: None}
    entrants = {
        name: Entrant(oracle, imports, path, imports.mark()) for name, path in paths.items()
    }
    family = _family(entry, oracle, entrants)
    described = outline(entry.problem.name, f"A problem of {oracle.problem.collection}", family)
    folder = next(iter(entry.solutions.values())).resolve().parent  # where errors are looked for
    return LoadedProblem(folder, family, described, oracle, entrants, imports)


def _problem(entry: Entry, imports: Imports) -> Problem:
    if isinstance(file := entry.problem, ModelFile):
        return KernelBench(file, imports)
    return GpuMode(file, imports) if isinstance(file, Task) else Defined(file, imports)


def _family(entry: Entry, oracle: Oracle, entrants: dict[str, Entrant]) -> Family:
    # Only a draw tells which tensors there are, so these grow with each shape that has others.
    hot: list[str] = []
    weights: list[str] = []
    near_zero: list[str] = []

    def inputs(**shape: Value) -> Named:
        seed, oracle.device = _next_seed(), torch.empty(0).device
        if (survey := oracle.survey(shape)).flaw:
            raise Unsupported(survey.flaw)
        drawn = oracle.draw(shape, seed)
        hot.extend(name for name in drawn[FORM].names if name not in hot)
        weights[:], near_zero[:] = oracle.weights, survey.near_zero
        return dict.fromkeys(hot) | drawn | oracle.weights

    def first_inputs(**shape: Value) -> Named:
        """Halves them where a mean of many terms would let one answer pass for every draw."""
        drawn = inputs(**shape)
        return halved(drawn) if oracle.survey(shape).steady else drawn

    def redraw(**values: Any) -> Named:
        other = oracle.another(values, _next_seed())
        return {name: other[name] for name in other[FORM].names}

    def validate(**shape: Value) -> None:
        if isinstance(entry.problem, ModelFile) and shape not in entry.problem.shapes:
            raise ValueError("a KernelBench problem has its sizes in its code, and no other shape")

    return Family(
        shapes=(*entry.problem.shapes, *entry.problem.tests),
        inputs=inputs,
        reference=Reference(oracle.answer),
        check=oracle.check,
        # No set asks for the same bits twice, and many solutions add with atomics.
        lanes={name: Lane(each.steps, deterministic=False) for name, each in entrants.items()},
        hot=hot,
        fixtures={"other random data": Fixture(first_inputs)},
        validate=validate,
        on_device=True,
        constrained=weights,  # a solution has its own copies of them, which no probe would reach
        near_zero=near_zero,
        redraw=redraw,
    )


def _next_seed() -> int:
    """Draws one from the generator that the engine has just seeded."""
    return int(torch.randint(100, 2**31, (), device="cpu"))
