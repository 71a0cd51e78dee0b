"""Runs mkbench: all the builds side by side, and then each record with the card to itself."""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tools import ROOT
from tools.records.recipes import Recipe
from tools.records.state import Slot, flaw_of, read_or_none

BAD_INPUT = 2  # mkbench's exit code, also for a record that it refuses to resume
STOP_SECONDS = 10  # that a command gets to close its record, before it is killed
POLL_SECONDS = 0.2

Process = subprocess.Popen[bytes]


class Failed(Exception):
    """A command gave no record that can be trusted."""


def build_commands(recipes: Iterable[Recipe]) -> list[list[str]]:
    """List the commands that compile these records' sweeps, each sweep once."""
    shards: dict[str, int] = {}
    for recipe in recipes:
        if recipe.sweep and not recipe.arch:
            shards.setdefault(recipe.sweep, recipe.builders)
    return [
        ["build", sweep, "--here", "--shard", f"{index + 1}/{count}"]
        for sweep, count in shards.items()
        for index in range(count)
    ]


def run_side_by_side(commands: Sequence[list[str]], logs: Path, limit_s: float) -> None:
    """Run the commands in order, one for each core, and stop those that outlast the limit."""
    deadline, cores = time.monotonic() + limit_s, len(os.sched_getaffinity(0))
    waiting = deque(enumerate(commands))
    running: list[Process] = []
    with ExitStack() as stack:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < cores:
                number, words = waiting.popleft()
                running.append(stack.enter_context(_mkbench(words, logs / f"build-{number}.log")))
            time.sleep(POLL_SECONDS)
            running = [process for process in running if process.poll() is None]


def make(slot: Slot, options: Sequence[str] = ()) -> None:
    """Make or finish one record. A whole one takes the old one's place even if it is flawed."""
    recipe, partial = slot.recipe, slot.partial
    words = [*recipe.words, *options, "--out", str(partial)]
    code = BAD_INPUT
    if recipe.resumable and read_or_none(partial):
        code = _run([*words, "--resume", str(partial)], slot.log, **recipe.environment)
    if code == BAD_INPUT:
        partial.unlink(missing_ok=True)
        code = _run(words, slot.log, **recipe.environment)
    record = read_or_none(partial)
    if not (record and record.complete):
        raise Failed(f"mkbench exited {code} and left no whole record")
    slot.keep()
    if flaw := flaw_of(record):
        raise Failed(flaw)
    if code not in recipe.exit_codes:
        raise Failed(f"mkbench exited {code}")


def _run(words: Sequence[str], log: Path, **environment: str) -> int:
    with _mkbench(words, log, **environment) as process:
        return process.wait()


@contextmanager
def _mkbench(words: Sequence[str], log: Path, **environment: str) -> Iterator[Process]:
    """Start a command. Leaving the block sends it SIGTERM, on which it keeps its finished cells."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        command = [sys.executable, "-m", "mkbench", *words]
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT, env=os.environ | environment
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
