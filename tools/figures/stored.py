"""Reads one card's records, and judges each as the command that made it does."""

from dataclasses import dataclass
from pathlib import Path

from mkbench.judge.regret import Limits, judge_tuning, tune
from mkbench.judge.verdict import PASS, Verdict, judge
from mkbench.record.reader import read_record
from mkbench.record.types import Record
from tools.records.recipes import RECIPES, Recipe


@dataclass(frozen=True)
class Stored:
    recipe: Recipe
    path: Path
    record: Record

    @property
    def verdict(self) -> Verdict:
        if self.recipe.words[0] != "tune":
            return judge(self.record)
        typed = map(self.recipe.option, ("--max-geomean", "--max-worst"))
        limits = Limits(*(float(each.rstrip("%")) / 100 if each else None for each in typed))
        tuning = tune(self.record, self.record.run.sweep.regimes[0])
        return judge_tuning(self.record, tuning, limits)

    @property
    def objection(self) -> str:
        """A sentence with the verdict and its reason, or nothing if the record passes."""
        verdict = self.verdict
        return "" if verdict.word == PASS else f" **{verdict.word}**: {verdict.reason}."

    @property
    def card(self) -> str:
        return self.path.stem.rpartition("-")[2]

    @property
    def link(self) -> str:
        """A link to the record from a page in docs/results."""
        return f"[{self.path.stem}](../../results/{self.path.name})"


def records_of(card: str, folder: Path) -> dict[str, Stored]:
    paths = ((recipe, recipe.path(folder, card)) for recipe in RECIPES.values())
    return {r.name: Stored(r, path, read_record(path)) for r, path in paths if path.is_file()}


def newest_card(folder: Path) -> str | None:
    """Name the card of the newest record that the docs can use."""
    named = ((path, *path.stem.rpartition("-")) for path in folder.glob("*.jsonl"))
    dated = [
        (read_record(path).run.started, card)
        for path, name, _, card in named
        if name in RECIPES and card != "cpu"
    ]
    return max(dated)[1] if dated else None
