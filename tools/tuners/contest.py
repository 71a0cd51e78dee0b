"""The spaces that are searched, and the files that hold what came of each on one card."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from mkbench.judge.winners import Outcome, outcomes_of
from mkbench.record.reader import read_record
from mkbench.spec.steps import Value

BUDGET_S = 60
Knobs = dict[str, Value]


@dataclass(frozen=True)
class Rival:
    """What another autotuner found."""

    name: str
    seconds: float
    tried: int
    compiled: int  # of those; the others were in its cache
    winner: Knobs


@dataclass(frozen=True)
class Contest:
    example: str
    folder: Path
    card: str

    def record(self, kind: str) -> Path:
        """The kind is search, exhaustive or winners."""
        return self.folder / f"{self.example}-{kind}-{self.card}.jsonl"

    @property
    def rival_file(self) -> Path:
        return self.record("rival").with_suffix(".json")

    @property
    def replays_file(self) -> Path:
        """Holds each replay's best time over the exhaustive best."""
        return self.record("replays").with_suffix(".json")

    def outcome(self, kind: str) -> Outcome:
        (only,) = outcomes_of(read_record(self.record(kind)))
        return only

    def rival(self) -> Rival:
        return msgspec.json.decode(self.rival_file.read_bytes(), type=Rival)

    def winners(self) -> dict[str, Knobs]:
        cells = {kind: self.outcome(kind).winner for kind in ("search", "exhaustive")}
        own = {kind: dict(cell.knobs) for kind, cell in cells.items() if cell}
        return own | {"rival": self.rival().winner}

    def sweep_of_winners(self, family: Path) -> dict[str, object]:
        """Give the sections of a sweep file in which each different winner stands once."""
        sweep = read_record(self.record("search")).run.sweep
        winners = {frozenset(each.items()): each for each in self.winners().values()}
        lanes = [{sweep.served: knobs} for knobs in winners.values()]
        return dict(family=str(family), shapes=sweep.shapes, lanes=lanes, regimes=sweep.regimes)
