"""Joins the lanes of a family at another commit to today's, so that one run can race both."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from mkbench.errors import BadInput
from mkbench.spec.family import Lane
from mkbench.spec.loader import Loaded, load_family
from mkbench.spec.outline import Outline, outline
from mkbench.spec.steps import Launch
from mkbench.spec.sweep import Sweep, Variant


def rival_name(lane: str, commit: str) -> str:
    return f"{lane}@{commit[:7]}"


def with_rival_lanes(loaded: Loaded, folder: Path, commit: str) -> Loaded:
    """The inputs, reference and check are today's, since a race needs the same for both."""
    imports = _OwnImports(loaded.folder, folder)
    with imports.swapped_in():
        rival = load_family(folder)
    lanes = dict(loaded.family.lanes)
    for name in rival.family.lanes:
        lanes[rival_name(name, commit)] = _anchored(rival.family.lane(name), folder, imports)
    family = replace(loaded.family, lanes=lanes)
    return Loaded(loaded.folder, family, outline(loaded.outline.name, "", family))


def racing(sweep: Sweep, family: Outline, commit: str) -> Sweep:
    """The old served lane becomes the baseline. Losses accepted against another one lapse."""
    lane = rival_name(sweep.served, commit)
    if lane not in family.lanes:
        raise BadInput(f"--against: at {commit[:12]} the family has no lane {sweep.served}")
    served = next(filter(sweep.is_served, sweep.variants), Variant(sweep.served))
    knobs = {
        knob: value for knob, value in served.knobs.items() if knob in family.lanes[lane].knobs
    }
    baseline = Variant(lane, knobs)
    variants = tuple(dict.fromkeys((*sweep.variants, served, baseline)))
    return replace(sweep, variants=variants, baseline=baseline, known_slower=())


class _OwnImports:
    """A plain `import helper` in the old family must find the old helper, and not today's."""

    def __init__(self, today: Path, old: Path) -> None:
        self._today, self._old = today, old
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        todays, path = _take_modules(self._today), sys.path[:]
        sys.modules.update(self._modules)
        sys.path[:] = [
            str(self._old) if Path(each).resolve() == self._today else each for each in path
        ]
        try:
            yield
        finally:
            self._modules = _take_modules(self._old)
            sys.modules.update(todays)
            sys.path[:] = path


def _take_modules(folder: Path) -> dict[str, ModuleType]:
    """Removes those that were imported by a plain name from this folder."""
    beside = {path.stem for path in folder.iterdir()}
    taken = {}
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        if top in beside:
            places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None) or ""]
            own = (folder / top, folder / f"{top}.py")
            if any(Path(place).is_relative_to(each) for place in places for each in own):
                taken[name] = module
    for name in taken:
        del sys.modules[name]
    return taken


def _anchored(lane: Lane, folder: Path, imports: _OwnImports) -> Lane:
    """Its sources are those in its own folder."""

    @functools.wraps(lane.steps)
    def steps(*args: Any, **kwargs: Any) -> Any:
        with imports.swapped_in():
            made = lane.steps(*args, **kwargs)
        return [
            replace(step, source=str(folder / step.source)) if isinstance(step, Launch) else step
            for step in made
        ]

    return replace(lane, steps=steps)
