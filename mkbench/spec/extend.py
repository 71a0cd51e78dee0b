"""Lets a user's lanes join a shipped family."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from mkbench.errors import unknown
from mkbench.paths import builtin_families
from mkbench.spec.family import Family, Lane, LaneFunction
from mkbench.spec.loader import load_family
from mkbench.spec.steps import Call, Extension, HostCall, Launch

# The first release had no such lanes, so a user's own may have their names.
_GIVE_WAY = ("op",)


def extend(name: str, /, **lanes: LaneFunction | Lane) -> Family:
    """Returns the shipped family with these lanes ahead of its own. The first is served."""
    folders = builtin_families()
    if name not in folders:
        raise ValueError(unknown("family", name, folders))
    family = load_family(folders[name]).family
    if taken := [lane for lane in lanes if lane in family.lanes and lane not in _GIVE_WAY]:
        raise ValueError(f"{name} has a lane {taken[0]!r} already; choose another name")
    kept = (lane for lane in family.lanes if lane not in lanes)
    shipped = {lane: anchored(family.lane(lane), folders[name]) for lane in kept}
    return replace(family, lanes=lanes | shipped, cost_model=None)


def anchored(lane: Lane, folder: Path) -> Lane:
    """Makes a lane find its sources in `folder`, whichever family it is put in."""

    def rooted(step: Any) -> Any:
        if isinstance(step, Call) and isinstance(step.function, Extension):
            return replace(step, function=rooted(step.function))
        if not isinstance(step, Launch | HostCall | Extension):
            return step
        options = [f"-I{folder / o[2:]}" if o.startswith("-I") else o for o in step.options]
        step = replace(step, includes=[folder / each for each in step.includes], options=options)
        if isinstance(step, Extension):
            return replace(step, sources=[str(folder / each) for each in step.sources])
        return replace(step, source=str(folder / step.source))

    @functools.wraps(lane.steps)
    def steps(*args: Any, **kwargs: Any) -> Any:
        return [*map(rooted, lane.steps(*args, **kwargs))]

    return replace(lane, steps=steps)
