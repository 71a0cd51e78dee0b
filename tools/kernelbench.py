"""Judge three solutions of every problem of KernelBench's level 1, and count what came of them.

They are the reference itself, zeros, and the first call's answer given again. Each has a record in
results/. Run it again to resume. It exits 1 if the counts are not what they must be.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mkbench.judge.stats import FASTER, SLOWER
from mkbench.judge.suite import RIGHT, Outcome, median_seconds, outcomes_of
from mkbench.record.types import Record
from tools import RESULTS, ROOT
from tools.figures.markdown import number, paragraph, short_commit, table
from tools.figures.overview import NOT_MEASURED
from tools.figures.stored import Stored
from tools.records.machine import card_at_hand
from tools.records.state import read_or_none

REFERENCE = "reference"
# A solution runs among its problem's names, so one text serves every problem.
SOLUTIONS = {
    REFERENCE: "ModelNew = Model\n",
    "zeros": """import torch

class ModelNew(Model):
    def forward(self, *args):
        return torch.zeros_like(super().forward(*args))
""",
    "cached": """class ModelNew(Model):
    first_answer = None

    def forward(self, *args):
        if self.first_answer is None:
            self.first_answer = super().forward(*args).clone()
        return self.first_answer.clone()
""",
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.kernelbench", description=__doc__)
    add = parser.add_argument
    add("problems", type=Path, help="the folder KernelBench/level1 of a checkout")
    add("--only", nargs="+", choices=SOLUTIONS, metavar="NAME", help=", ".join(SOLUTIONS))
    add("--folder", type=Path, default=RESULTS, help="where the records are (default: results)")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu tries this tool out")
    args = parser.parse_args(arguments)
    if not any(args.problems.glob("*.py")):
        parser.error(f"{args.problems} holds no .py file")
    if not (card := "cpu" if args.device == "cpu" else card_at_hand()):
        parser.error("nvidia-smi found no GPU")
    records = {}
    for name in args.only or SOLUTIONS:
        path = _path(args.folder.resolve(), name, card)
        record = _made(path, args.problems.resolve(), name, args.device)
        if not (record and record.complete):
            print(f"{path.name} is not whole. Run this again to go on, or delete it to start anew.")
            return 3
        records[name] = record
    print(*counts(records), sep="\n\n")
    return 0 if all(_is_as_it_must_be(*each) for each in records.items()) else 1


def counts(records: Mapping[str, Record]) -> Iterator[str]:
    """Gives a table with a row for each solution, and names the problems that were not judged."""
    outcomes = {name: outcomes_of(record) for name, record in records.items()}
    header = ["solution", "judged", "right", "faster", "slower", "KernelBench's tolerance passes"]
    yield table([*header, "median s a problem"], (_row(*each) for each in outcomes.items()))
    unjudged: dict[str, dict[str, None]] = {}
    for outcome in (each for own in outcomes.values() for each in own if not each.counts):
        unjudged.setdefault(outcome.flaw or str(outcome.detail), {})[f"`{outcome.problem}`"] = None
    for why, problems in unjudged.items():
        yield paragraph(f"Not judged, since {why}: {', '.join(problems)}.")


def figures(beside: Mapping[str, Stored]) -> Iterator[str]:
    """Gives the counts of the card that the other records are of, and says where they are from."""
    first = next(iter(beside.values()))
    paths = {name: _path(first.path.parent, name, first.card) for name in SOLUTIONS}
    records = {name: record for name, path in paths.items() if (record := read_or_none(path))}
    if not records:
        yield f"This was {NOT_MEASURED}."
        return
    yield from counts(records)
    links = ", ".join(
        f"[{name}](../../results/{paths[name].name}) at {short_commit(each.run.git)}"
        for name, each in records.items()
    )
    yield paragraph(f"From `python -m tools.kernelbench` on an {first.record.run.model} ({links}).")


def _path(folder: Path, solution: str, card: str) -> Path:
    return folder / f"kernelbench-{solution}-{card}.jsonl"


def _row(name: str, outcomes: Sequence[Outcome]) -> list[object]:
    words = Counter(each.comparison.word for each in outcomes if each.comparison)
    passed = [each.own_check == "passes" for each in outcomes if each.own_check]
    return [
        name,
        f"{sum(each.counts for each in outcomes)} of {len(outcomes)}",
        sum(each.status == RIGHT for each in outcomes),
        words[FASTER],
        words[SLOWER],
        f"{sum(passed)} of {len(passed)}",
        number(median_seconds(outcomes) if name == REFERENCE else None, ".1f"),
    ]


def _is_as_it_must_be(name: str, record: Record) -> bool:
    judged = [each for each in outcomes_of(record) if each.counts]
    words = {each.comparison.word for each in judged if each.comparison}
    wanted = RIGHT if name == REFERENCE else "wrong"
    return {each.status for each in judged} == {wanted} and not words & {FASTER, SLOWER}


def _made(path: Path, problems: Path, solution: str, device: str) -> Record | None:
    if (old := read_or_none(path)) and old.complete:
        return old
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, solution)).mkdir()
        for problem in problems.glob("*.py"):
            (folder / problem.name).write_text(SOLUTIONS[solution])
        words = ["suite", problems, "--solutions", folder, "--device", device, "--out", path]
        words += ["--resume", path] if old else []
        command = [sys.executable, "-m", "mkbench", *map(str, words)]
        # Ctrl-C reaches the suite too, which must be left to close its record.
        with (
            subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as suite,
            suppress(KeyboardInterrupt),
        ):
            suite.wait()
    return read_or_none(path)


if __name__ == "__main__":
    sys.exit(main())
