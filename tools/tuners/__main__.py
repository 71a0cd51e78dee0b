"""Search two examples from a cold cache, then exhaustively, then with another autotuner.

The three winners of each then meet in one sweep, and the exhaustive run is replayed with other
seeds. It needs triton and kernel_tuner. Run it again to resume; delete a file to make it anew.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from mkbench.record.reader import read_record
from mkbench.spec.space import Space
from tools import RESULTS, ROOT
from tools.records.machine import card_at_hand
from tools.records.state import read_or_none
from tools.tuners.contest import BUDGET_S, Contest
from tools.tuners.replay import launched, replay
from tools.tuners.report import figures
from tools.tuners.rivals import RIVALS

EXHAUSTIVE_BUDGET_S = 3600  # a search ends sooner once it has tried every setting
REPLAYED_SEEDS = range(1, 5)
CACHES = ("MKBENCH_CACHE", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.tuners", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=RIVALS, metavar="NAME", help=", ".join(RIVALS))
    add("--folder", type=Path, default=RESULTS, help="where the records are (default: results)")
    add("--card", help="such as h200, if only replays are left to make (default: the GPU's)")
    args = parser.parse_args(arguments)
    if not (card := args.card or card_at_hand()):
        parser.error("nvidia-smi found no GPU")
    contests = [Contest(name, args.folder.resolve(), card) for name in args.only or RIVALS]
    try:
        for contest in contests:
            with tempfile.TemporaryDirectory() as scratch:
                _measure(contest, Path(scratch))
    except subprocess.CalledProcessError as error:
        print(f"`{' '.join(error.cmd[1:])}` exited {error.returncode}.")
        return 1
    for contest in contests:
        _made(contest.replays_file, partial(_replay, contest))
        print(f"{contest.example}:", *figures(contest), sep="\n\n")
    return 0


def _measure(contest: Contest, scratch: Path) -> None:
    def run(*words: object, cold: Sequence[str] = ()) -> None:
        """The caches start empty, and those that are `cold` are empty again."""
        caches = {name: str(scratch / f"{name}{'-cold' * (name in cold)}") for name in CACHES}
        command = [sys.executable, "-m", *map(str, words)]
        subprocess.run(command, cwd=ROOT, env=os.environ | caches, check=True)

    def search(path: Path, budget_s: float, *, resumes: bool) -> None:
        resume = ("--resume", path) if resumes and path.exists() else ()
        target = f"examples/{contest.example}"
        run("mkbench", "search", target, "--budget", budget_s, "--out", path, *resume)

    def race() -> None:
        sections = contest.sweep_of_winners(ROOT / "examples" / contest.example)
        (file := scratch / "winners.json").write_text(json.dumps(sections))
        run("mkbench", "sweep", file, "--out", contest.record("winners"))

    first, whole = contest.record("search"), contest.record("exhaustive")
    rival = ("tools.tuners.rivals", contest.example, contest.folder, contest.card)
    _made(first, lambda: search(first, BUDGET_S, resumes=False))  # or it would have two budgets
    _made(whole, lambda: search(whole, EXHAUSTIVE_BUDGET_S, resumes=True))
    _made(contest.rival_file, lambda: run(*rival, cold=["CUDA_CACHE_PATH"]))
    _made(contest.record("winners"), race)


def _replay(contest: Contest) -> None:
    """Gives each seed as many tries as the real search had time for."""
    space = Space.of(read_record(contest.record("exhaustive")).run.sweep)
    known, tries = contest.outcome("exhaustive").attempts, contest.outcome("search").attempts
    ratios = [replay(space, known, len(launched(tries)), seed) for seed in REPLAYED_SEEDS]
    contest.replays_file.write_text(json.dumps(ratios) + "\n")


def _is_whole(path: Path) -> bool:
    if path.suffix == ".json":
        return path.exists()
    return bool((record := read_or_none(path)) and record.complete)


def _made(path: Path, make: Callable[[], None]) -> None:
    if not _is_whole(path):
        start = time.monotonic()
        make()
        print(f"Made {path.name} in {time.monotonic() - start:.0f} s.", flush=True)


if __name__ == "__main__":
    sys.exit(main())
