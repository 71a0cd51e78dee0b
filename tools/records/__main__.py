"""Make the records that the docs use, on the GPU at hand. Run it again to resume.

It exits 1 if a record could not be made or holds a wrong cell, and 3 if it was interrupted.
"""

import argparse
import signal
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mkbench.paths import toolkit_program
from mkbench.record.reader import read_record
from tools import RESULTS
from tools.records.machine import card_at_hand, has_humming
from tools.records.recipes import RECIPES
from tools.records.running import Failed, build_commands, make, run_side_by_side
from tools.records.state import Slot, State, idle_lanes, sources_hash

LOG_LINES = 6  # of a failed command's output, to show

say = partial(print, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(arguments)
    if args.card and not args.list:
        parser.error("--card goes with --list; a run names its records after the GPU at hand")
    on_cpu = args.device == "cpu"
    if not (card := args.card or ("cpu" if on_cpu else card_at_hand())):
        parser.error("nvidia-smi found no GPU; without one, try --list --card NAME")
    recipes = [RECIPES[name] for name in dict.fromkeys(args.only or RECIPES)]
    slots = [Slot(r, r.path(args.folder.resolve(), card), sources_hash(r)) for r in recipes]
    states = {slot: slot.state() for slot in slots}
    for slot, state in states.items():
        say(f"{slot.path.name:31} {state:20} {slot.recipe.as_typed}")
    if args.list:
        return 0
    if not (wanted := _possible([slot for slot in slots if states[slot] != State.CURRENT])):
        say("There is nothing to make.")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _make_all(wanted, on_cpu, 0 if on_cpu else args.build_seconds)
    except KeyboardInterrupt:
        say("Interrupted. The finished cells are kept; run this again to go on.")
        return 3


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.records", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=RECIPES, metavar="NAME", help="these records, in this order")
    add("--list", action="store_true", help="show each record's state, and run nothing")
    add("--card", help="for --list: the card's short name, such as h200")
    add("--folder", type=Path, default=RESULTS, help="where the records are (default: results)")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu tries this tool out")
    build_help = "how long to compile side by side before anything is timed (default: 90)"
    add("--build-seconds", type=float, default=90, metavar="N", help=build_help)
    return parser


def _possible(slots: Sequence[Slot]) -> list[Slot]:
    """Leave out the records whose program is missing, and say what the others will lack."""
    if slots and not has_humming():
        say("humming is not installed, so no lane is raced against it; install the `peers` extra.")
    if slots and not toolkit_program("nvcc"):
        say("nvcc is not on the PATH or under CUDA_HOME. Only what NVRTC refuses needs it.")
    possible = []
    for slot in slots:
        if (program := slot.recipe.program) and not toolkit_program(program):
            say(f"{slot.recipe.name} is skipped: {program} is not on the PATH or under CUDA_HOME.")
        else:
            possible.append(slot)
    return possible


def _make_all(slots: Sequence[Slot], on_cpu: bool, build_seconds: float) -> int:
    start = time.monotonic()
    if build_seconds > 0 and (builds := build_commands(slot.recipe for slot in slots)):
        # These only fill the cache. What fails or is late here is left to the run that needs it.
        run_side_by_side(builds, slots[0].log.parent, build_seconds)
        say(f"{'compiling':18} {time.monotonic() - start:4.0f} s")
    options = ["--device", "cpu"] if on_cpu else []
    failed = [slot.recipe.name for slot in slots if not _make_one(slot, options)]
    made = f"Made {len(slots) - len(failed)} of {len(slots)} in {time.monotonic() - start:.0f} s."
    say(f"{made} Failed: {', '.join(failed)}." if failed else made)
    return 1 if failed else 0


def _make_one(slot: Slot, options: Sequence[str]) -> bool:
    start, failure = time.monotonic(), None
    try:
        make(slot, options)
    except Failed as error:
        failure = error
    took = f"{slot.recipe.name:18} {time.monotonic() - start:4.0f} s"
    output = slot.log.read_text(errors="replace").splitlines()
    if failure:
        say(f"{took}  FAILED: {failure}. The end of {slot.log}:")
        say("\n".join(f"    {line}" for line in output[-LOG_LINES:]))
        return False
    say(took, *[line for line in output if line.startswith("VERDICT")], sep="  ")
    for lane, reason in idle_lanes(read_record(slot.path)).items():
        say(f"    {lane} did not run: {reason}")
    return True


if __name__ == "__main__":
    sys.exit(main())
