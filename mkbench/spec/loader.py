"""Imports a family's folder. Built-in families come through here like anyone's."""

import importlib
import itertools
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from mkbench.errors import BadInput, unknown
from mkbench.spec.family import Family
from mkbench.spec.outline import Outline, outline
from mkbench.spec.packages import add_package
from mkbench.spec.sweep import FLOOR

_SERIALS = itertools.count()  # each load gets a package of its own


@dataclass(frozen=True)
class Loaded:
    folder: Path
    family: Family
    outline: Outline
    # Whether its lanes hold tensors of their own, on the device where its inputs are drawn.
    follows_inputs: ClassVar[bool] = False


def load_family(folder: Path) -> Loaded:
    """Imports family.py. It can import a file beside it as `.name` or `name`, and a folder beside
    its own as `..name`."""
    names = (f"mkbench_family_{serial}" for serial in _SERIALS)
    unused = next(name for name in names if name not in sys.modules)  # a spawned process has some
    parent = add_package(unused, str(folder.parent))
    package = add_package(f"{parent}.mkbench_folder", str(folder))  # its own name may hold a dot
    sys.path.append(str(folder))
    where = folder / "family.py"
    try:
        module = importlib.import_module(f"{package}.family")
        family = getattr(module, "FAMILY", None)
        if not isinstance(family, Family):
            raise BadInput(f"{where}: it must set FAMILY = Family(...)")
        summary = (module.__doc__ or "").strip().partition("\n")[0]
        loaded = Loaded(folder, family, outline(folder.name, summary, family))
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        cause = explain(error, folder).replace(f"{package}.", ".").replace(f"{parent}.", "..")
        raise BadInput(f"{where} cannot be loaded: {cause}") from error
    if problem := _problem(loaded):
        raise BadInput(f"{where}: {problem}")
    return loaded


def load_another(folder: Path, first: Loaded) -> Loaded:
    """Loads a second family, in which `import helper` finds its own helper and not the first's."""
    if folder == first.folder:
        return first
    own = {each.name for each in pkgutil.iter_modules([str(first.folder)])} - {"mkbench"}
    hidden = {
        name: sys.modules.pop(name)
        for name, module in [*sys.modules.items()]
        if name.partition(".")[0] in own
        and Path(getattr(module, "__file__", None) or "").is_relative_to(first.folder)
    }
    sys.path.insert(sys.path.index(str(first.folder)), str(folder))
    try:
        return load_family(folder)
    finally:
        sys.path.remove(str(folder))
        sys.modules.update(hidden)


def explain(error: BaseException, folder: Path) -> str:
    """Words an exception as one line, with the last line of the family's code that it crossed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
    place = f"{Path(own[-1].filename).name}:{own[-1].lineno}: " if own else ""
    lines = [line.strip() for line in str(error).strip().splitlines()] or [""]
    # Triton's first line is only a place, and its last says what is wrong there.
    message = lines[0] + (f" {lines[-1]}" if len(lines) > 1 and lines[0].endswith(":") else "")
    return f"{place}{type(error).__name__}: {message}"


def _problem(loaded: Loaded) -> str | None:
    shapes, fields, lanes = loaded.outline.shapes, loaded.outline.fields, loaded.outline.lanes
    if not lanes or not shapes:
        return "a family needs at least one lane and one shape"
    if FLOOR in lanes:
        return f"the lane name {FLOOR!r} belongs to the harness; choose another"
    for shape in shapes:
        if problem := _shape_problem(shape, loaded.outline):
            return problem
    for name, lane in lanes.items():
        for knob in lane.knobs.values():
            if knob.required:
                return f"knob {knob.name!r} of lane {name!r} needs a default"
            if knob.name in fields:
                return f"{knob.name!r} is both a shape field and a knob of lane {name!r}"
    return None


def _shape_problem(shape: Mapping[str, object], family: Outline) -> str | None:
    for name, value in shape.items():
        if name not in family.fields:
            return unknown("shape field", name, family.fields)
        if not isinstance(value, bool | int | float | str):
            return f"shape field {name!r} must be a number, a boolean or a string, not {value!r}"
    return f"the shape {dict(shape)} lacks {names}" if (names := family.lacking(shape)) else None
