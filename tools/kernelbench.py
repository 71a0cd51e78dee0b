"""Judge three solutions of every problem of KernelBench's level 1, and count what came of them.

They are the reference itself, zeros, and the first call's answer given again. Each has a record in
results/. After an interruption, run it again: the problems that are left go into a further record,
on any card of the same model. It exits 1 if the counts are not what they must be.
"""

import argparse
import glob
import itertools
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
from tools.figures.markdown import number, paragraph, table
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
    folder, problems, outcomes = args.folder.resolve(), args.problems.resolve(), {}
    for name in args.only or SOLUTIONS:
        parts = _parts(folder, name, card)
        if left := _left(problems, parts):
            _judge(left, problems, name, args.device, _path(folder, name, card, len(parts) + 1))
            parts = _parts(folder, name, card)
        if _left(problems, parts):
            print(f"Some problems are not judged with `{name}` yet. Run this again to go on.")
            return 3
        outcomes[name] = _outcomes(parts)
    print(*counts(outcomes), sep="\n\n")
    return 0 if all(_is_as_it_must_be(*each) for each in outcomes.items()) else 1


def counts(outcomes: Mapping[str, Sequence[Outcome]]) -> Iterator[str]:
    """Gives a table with a row for each solution, and names the problems that were not judged."""
    header = ["solution", "judged", "right", "faster", "slower", "KernelBench's tolerance passes"]
    yield table([*header, "median s a problem"], (_row(*each) for each in outcomes.items()))
    level = max(map(len, outcomes.values()))
    for name, own in outcomes.items():
        if len(own) < level:
            yield f"`{name}` has no record yet of the other {level - len(own)} problems."
    unjudged: dict[str, dict[str, None]] = {}
    for outcome in (each for own in outcomes.values() for each in own if not each.counts):
        unjudged.setdefault(outcome.flaw or str(outcome.detail), {})[f"`{outcome.problem}`"] = None
    for why, problems in unjudged.items():
        yield paragraph(f"Not judged, since {why}: {', '.join(problems)}.")


def figures(beside: Mapping[str, Stored]) -> Iterator[str]:
    """Gives the counts of the card that the other records are of, and says where they are from."""
    first = next(iter(beside.values()))
    found = {name: _parts(first.path.parent, name, first.card) for name in SOLUTIONS}
    if not any(found.values()):
        yield f"This was {NOT_MEASURED}."
        return
    yield from counts({name: _outcomes(parts) for name, parts in found.items() if parts})
    links = ", ".join(
        f"[{name}](../../results/{path.name}) ({len(record.problem_ends)} problems)"
        for name, parts in found.items()
        for path, record in parts.items()
    )
    yield paragraph(f"From `python -m tools.kernelbench` on an {first.record.run.model}: {links}.")


def _path(folder: Path, solution: str, card: str, part: int) -> Path:
    return folder / f"kernelbench-{solution}-{part}-{card}.jsonl"


def _parts(folder: Path, solution: str, card: str) -> dict[Path, Record]:
    parts = {}
    for part in itertools.count(1):
        if not (record := read_or_none(path := _path(folder, solution, card, part))):
            break
        parts[path] = record
    return parts


def _outcomes(parts: Mapping[Path, Record]) -> list[Outcome]:
    return [each for record in parts.values() for each in outcomes_of(record)]


def _left(problems: Path, parts: Mapping[Path, Record]) -> set[str]:
    done = {each.problem for each in _outcomes(parts)}
    return {path.stem for path in problems.glob("*.py")} - done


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


def _is_as_it_must_be(name: str, outcomes: Sequence[Outcome]) -> bool:
    judged = [each for each in outcomes if each.counts]
    words = {each.comparison.word for each in judged if each.comparison}
    wanted = RIGHT if name == REFERENCE else "wrong"
    return {each.status for each in judged} == {wanted} and not words & {FASTER, SLOWER}


def _judge(names: set[str], problems: Path, solution: str, device: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, solution)).mkdir()
        for name in names:
            (folder / f"{name}.py").write_text(SOLUTIONS[solution])
        words = ["suite", problems, "--solutions", folder, "--device", device, "--out", path]
        words += [f"--problem={glob.escape(name)}" for name in sorted(names)]
        command = [sys.executable, "-m", "mkbench", *map(str, words)]
        # Ctrl-C reaches the suite too, which must be left to close its record.
        with (
            subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as suite,
            suppress(KeyboardInterrupt),
        ):
            suite.wait()


if __name__ == "__main__":
    sys.exit(main())
