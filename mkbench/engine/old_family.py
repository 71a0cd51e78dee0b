"""Loads a family at another commit beside today's, so that one run can race both."""

import builtins
import sys
import types
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from mkbench.errors import BadInput
from mkbench.spec.extend import anchored
from mkbench.spec.loader import Loaded, load_family
from mkbench.spec.outline import outline
from mkbench.spec.rival import rival_name


def with_old_lanes(loaded: Loaded, folder: Path, commit: str) -> Loaded:
    """The inputs, reference and check are today's, since a race needs the same for both."""
    imports, todays_path = _OldImports(loaded.folder, folder), sys.path[:]
    builtins.__import__ = imports.redirect  # for good, since a lane may import as it runs
    with patch.object(torch.library.Library, "define", _refuse_operator):
        old = load_family(folder)
    imports.path, sys.path[:] = sys.path[:], todays_path
    lanes = dict(loaded.family.lanes)
    for name in old.family.lanes:
        lanes[rival_name(name, commit)] = anchored(old.family.lane(name), folder)
    family = replace(loaded.family, lanes=lanes)
    return Loaded(loaded.folder, family, outline(loaded.outline.name, "", family))


def _refuse_operator(*args: object, **options: object) -> None:
    raise BadInput(
        "--against: the family defines a torch operator, and a process has only one of each name; "
        "run each commit by itself, and use `mkbench compare`"
    )


class _OldImports:
    """An `import helper` in the old files must find the old helper, and not today's."""

    def __init__(self, today: Path, old: Path) -> None:
        while today.name and today.name == old.name:  # up to the tops of the two trees
            today, old = today.parent, old.parent
        self._today, self._old, self._import = today, old, builtins.__import__
        self._packages: dict[str, str | None] = {"mkbench": None}  # by the module that they hold
        self.path = sys.path

    def redirect(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        top, importer = name.partition(".")[0], globals and globals.get("__file__")
        if not level and str(importer).startswith(f"{self._old}/") and (home := self._home(top)):
            module = self._import(f"{home}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{home}.{top}"]
        return self._import(name, globals, locals, fromlist, level)

    def _home(self, top: str) -> str | None:
        """A package that stands for the old folder which holds this module, if one does."""
        if top not in self._packages:
            folders = [Path(entry).resolve() for entry in self.path]
            specs = [(f, PathFinder.find_spec(top, [str(f)])) for f in self._as_they_were(folders)]
            # As in any import, a folder with no __init__.py comes last.
            found = sorted(((not s.loader, i, f) for i, (f, s) in enumerate(specs) if s))
            self._packages[top] = None
            if found and found[0][2].is_relative_to(self._old):
                package = types.ModuleType(f"mkbench_old_{len(self._packages)}")
                package.__path__ = [str(found[0][2])]
                sys.modules[package.__name__], self._packages[top] = package, package.__name__
        return self._packages[top]

    def _as_they_were(self, folders: list[Path]) -> list[Path]:
        """One that the commit lacks, such as a virtual environment, stays as it is."""
        moved = (
            self._old / each.relative_to(self._today) if each.is_relative_to(self._today) else each
            for each in folders
        )
        return [old if old.is_dir() else each for old, each in zip(moved, folders, strict=True)]
