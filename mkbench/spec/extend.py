"""Lets a user's lanes join a shipped family."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from mkbench.errors import unknown
from mkbench.paths import builtin_families
from mkbench.spec.family import Family, Lane, LaneFunction
from mkbench.spec.loader import load_family
from mkbench.spec.steps import Launch


def extend(name: str, /, **lanes: LaneFunction | Lane) -> Family:
    """Returns the shipped family with these lanes ahead of its own. The first is served."""
    folders = builtin_families()
    if name not in folders:
        raise ValueError(unknown("family", name, folders))
    family = load_family(folders[name]).family
    if taken := [lane for lane in lanes if lane in family.lanes]:
        raise ValueError(f"{name} has a lane {taken[0]!r} already; choose another name")
    shipped = {lane: anchored(family.lane(lane), folders[name]) for lane in family.lanes}
    return replace(family, lanes=lanes | shipped, cost_model=None)


def anchored(lane: Lane, folder: Path) -> Lane:
    """Makes a lane find its sources in `folder`, whichever family it is put in."""

    def rooted(launch: Launch) -> Launch:
        includes = [folder / each for each in launch.includes]
        return replace(launch, source=str(folder / launch.source), includes=includes)

    @functools.wraps(lane.steps)
    def steps(*args: Any, **kwargs: Any) -> Any:
        planned = lane.steps(*args, **kwargs)
        return [rooted(step) if isinstance(step, Launch) else step for step in planned]

    return replace(lane, steps=steps)
