"""Decides whether a stored record can stay, or has to be finished or made again.

A commit cannot say whether a record is of today's code: it changes with the docs, and a copied tree
has none. So each record gets a hash of the sources that it measured, as one more entry of `code`.
"""

import hashlib
import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import yaml

from mkbench.errors import BadInput
from mkbench.judge.verdict import FAIL, judge, what_is_missing
from mkbench.record.reader import read_record
from mkbench.record.types import Record
from tools import ROOT
from tools.records.machine import has_humming
from tools.records.recipes import Recipe

SOURCES = "the checkout's sources"  # the key in a record's `code`
SUFFIXES = (".py", ".cu", ".cuh", ".yaml", ".json")


class State(StrEnum):
    CURRENT = "current"
    MISSING = "missing"
    INTERRUPTED = "interrupted"
    STALE = "of other code"
    FLAWED = "flawed"
    WITHOUT_HUMMING = "made without humming"


@dataclass(frozen=True)
class Slot:
    """The place of one record for one card, and the hash of today's sources for it."""

    recipe: Recipe
    path: Path
    sources: str

    @property
    def partial(self) -> Path:
        """Where a run writes until its record is whole. Other code writes under another name."""
        return self.path.parent / "partial" / f"{self.path.stem}.{self.sources}.jsonl"

    @property
    def log(self) -> Path:
        return self.partial.with_name(f"{self.path.stem}.log")

    def state(self) -> State:
        if read_or_none(self.partial):
            return State.INTERRUPTED
        if not (record := read_or_none(self.path)):
            return State.MISSING
        if record.run.code.get(SOURCES) != self.sources:
            return State.STALE
        if flaw_of(record):
            return State.FLAWED
        if "humming" in idle_lanes(record) and record.run.device != "cpu" and has_humming():
            return State.WITHOUT_HUMMING
        return State.CURRENT

    def keep(self) -> None:
        """Put the finished record in its place, marked with its sources."""
        first, rest = self.partial.read_text().split("\n", 1)
        run = json.loads(first)
        run["code"] = run.get("code", {}) | {SOURCES: self.sources}
        self.partial.write_text(json.dumps(run, separators=(",", ":")) + "\n" + rest)
        self.partial.replace(self.path)


def read_or_none(path: Path) -> Record | None:
    try:
        return read_record(path)
    except BadInput:
        return None


def flaw_of(record: Record) -> str | None:
    """Say why a record's figures cannot be trusted. A lost race is a result, and no flaw."""
    failures = (p.in_full for p in judge(record).problems if p.word == FAIL and not p.of_time)
    causes = [cell.disturbed for cell in record.cells] + [o.disturbed for o in record.overlaps]
    disturbed = (f"the card was disturbed: {cause}" for cause in causes if cause)
    return next(failures, None) or what_is_missing(record) or next(disturbed, None)


def idle_lanes(record: Record) -> dict[str, str]:
    """Find the lanes of which no cell could run, each with its reason."""
    ran = {cell.lane for cell in record.cells if cell.status != "unsupported"}
    return {cell.lane: cell.detail or "" for cell in record.cells if cell.lane not in ran}


def sources_hash(recipe: Recipe, root: Path = ROOT) -> str:
    """Hash the command, the harness, the sweep file and the kernels that the sweep runs."""
    files = _files(root / "mkbench")
    if recipe.sweep:
        sweep = root / "sweeps" / f"{recipe.sweep}.yaml"
        family = root / "kernels" / yaml.safe_load(sweep.read_text())["family"]
        files += [sweep, *_kernel_files(family)]
    digest = hashlib.sha256(recipe.command.encode())
    for path in sorted(files):
        digest.update(f"\0{path.relative_to(root).as_posix()}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def _kernel_files(own: Path) -> list[Path]:
    """Leave out the other families, unless this one names them, as it must to build on them."""
    kernels = own.parent
    text = "".join(path.read_text() for path in _files(own))
    families = {path.parent for path in kernels.glob("*/family.py")}
    unused = {folder for folder in families - {own} if folder.name not in text}
    return [path for path in _files(kernels) if unused.isdisjoint(path.parents)]


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.suffix in SUFFIXES]
