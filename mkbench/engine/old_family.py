"""Loads a family at another commit beside today's, so that one run can race both."""

import builtins
import sys
import types
from dataclasses import replace
from functools import partial
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    PathFinder,
    SourceFileLoader,
)
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from mkbench.errors import BadInput
from mkbench.spec.extend import anchored
from mkbench.spec.loader import Loaded, load_family
from mkbench.spec.outline import outline
from mkbench.spec.target import rival_name


def with_old_lanes(loaded: Loaded, folder: Path, commit: str) -> Loaded:
    """Adds the old commit's lanes. The inputs, reference and check stay today's, for both."""
    imports, todays_path = _OldImports(loaded.folder, folder), sys.path[:]
    sys.path_hooks.insert(0, imports.finder)  # for good, since a lane may import as it runs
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


class _OldLoader(SourceFileLoader):
    """Runs a module with builtins of its own."""

    def __init__(self, own_builtins: dict[str, Any], name: str, path: str) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class _OldImports:
    """Makes an `import helper` in the old files find the old helper, and not today's.

    Only the modules of the old tree are given this import function. No other code is affected.
    """

    def __init__(self, today: Path, old: Path) -> None:
        while today.name and today.name == old.name:  # up to the tops of the two trees
            today, old = today.parent, old.parent
        self._today, self._old = today, old
        self._packages: dict[str, str | None] = {"mkbench": None}  # by the module that they hold
        self.path = sys.path

    def finder(self, folder: str) -> FileFinder:
        if not (Path(folder).is_relative_to(self._old) and Path(folder).is_dir()):
            raise ImportError("another hook finds the modules there")
        loader: Any = partial(_OldLoader, vars(builtins) | {"__import__": self._import})
        return FileFinder(folder, (ExtensionFileLoader, EXTENSION_SUFFIXES), (loader, [".py"]))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        top = name.partition(".")[0]
        if not level and (home := self._home(top)):
            module = __import__(f"{home}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{home}.{top}"]
        return __import__(name, globals, locals, fromlist, level)

    def _home(self, top: str) -> str | None:
        """Names a package that stands for the old folder which holds this module, if one does."""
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
        """Moves folders into the old tree, unless it lacks them, as it does a venv."""
        moved = (
            self._old / each.relative_to(self._today) if each.is_relative_to(self._today) else each
            for each in folders
        )
        return [old if old.is_dir() else each for old, each in zip(moved, folders, strict=True)]
