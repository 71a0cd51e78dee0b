"""Where a run's family comes from, and which commit that is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mkbench.errors import BadInput
from mkbench.pins.git import GitFailed, git
from mkbench.pins.pin import Pin, is_sha, read_pin
from mkbench.pins.trees import export_pin, export_revision
from mkbench.spec.sweep_file import PIN_SUFFIX
from mkbench.spec.target import Target


@dataclass(frozen=True)
class Source:
    target: Target  # with a folder that exists
    git: dict[str, Any]  # as the record holds it
    rival: Path | None = None  # the family at the commit git["against"]


def git_state(target: Target) -> dict[str, Any]:
    if target.pin:
        return {"commit": read_pin(target.pin).sha, "dirty": False, "pin": target.pin.name}
    return checkout_state(target.folder)


def checkout_state(folder: Path) -> dict[str, Any]:
    """Of the checkout that tracks the folder, and not of one that an installed copy lies within."""
    try:
        if git(folder, "ls-files", "--", "."):
            return {"commit": git(folder, "rev-parse", "HEAD"), "dirty": _is_dirty(folder)}
    except GitFailed:
        pass
    return {"commit": os.environ.get("MKBENCH_COMMIT") or None, "dirty": None}


def _is_dirty(folder: Path) -> bool:
    """Records do not change what is measured, nor do new files outside the family's folder."""
    changed = git(folder, "diff", "--no-relative", "--name-only", "-z", "HEAD", "--")
    new = git(folder, "ls-files", "--others", "--exclude-standard", "-z")
    names = f"{changed}\0{new}".split("\0")
    return any(name and not name.endswith((".jsonl", ".pyc")) for name in names)


@contextmanager
def fetched(target: Target, against: str | None = None) -> Iterator[Source]:
    with TemporaryDirectory(prefix="mkbench-") as scratch:
        pin, within = read_pin(target.pin) if target.pin else None, target.folder
        state = git_state(target)
        if pin:
            target = replace(target, folder=_pinned_family(pin, within, Path(scratch, "new")))
        if against is None:
            yield Source(target, state)
            return
        old = Path(scratch, "old")
        if other := _other_pin(pin, against):
            wanted = within if pin else Path()
            rival, commit = _pinned_family(other, wanted, old, target.folder.name), other.sha
        else:
            rival, commit = export_revision(target.folder, against, old)
        yield Source(target, state | {"against": commit}, rival)


def _other_pin(pin: Pin | None, against: str) -> Pin | None:
    if against.endswith(PIN_SUFFIX):
        return read_pin(Path(against))
    if pin and not is_sha(against):
        raise BadInput("--against: a pinned family races another pin file, or a whole commit id")
    return pin and replace(pin, sha=against)


def _pinned_family(pin: Pin, within: Path, scratch: Path, likely: str = "") -> Path:
    """With no folder named, the pin must hold one family, or one that has the `likely` name."""
    # A family at the top of its repository is named after that, whatever the pin is called.
    name = pin.repo.rstrip("/").removesuffix(".git").replace(":", "/").rstrip("/").split("/")[-1]
    tree = scratch / (name if name.strip(".") else "family")
    export_pin(pin, tree)
    if (tree / within / "family.py").is_file():
        return tree / within
    found = sorted(path.parent for path in tree.rglob("family.py"))
    chosen = [folder for folder in found if folder.name == likely] or found
    if len(chosen) == 1 and not within.parts:
        return chosen[0]
    listed = ", ".join(str(folder.relative_to(tree)) for folder in found[:10])
    if not found:
        raise BadInput(f"{pin.file}: there is no family.py within its paths")
    raise BadInput(f"{pin.file}: write family: {{pin: {pin.file.name}, path: ...}}, with {listed}")
