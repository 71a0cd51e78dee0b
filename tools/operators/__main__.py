"""Measure the operators, and write a JSON record of each kind to results/.

`model` runs on the CPU, and also saves a few of its layers, with their inputs, for `layers` to run
on a GPU. `costs` needs an idle GPU.
"""

import argparse
import json
import sys
from pathlib import Path

from mkbench.supervisor.source import checkout_state
from tools import RESULTS, ROOT
from tools.figures.markdown import short_commit
from tools.operators import costs, model
from tools.records.machine import card_at_hand


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.operators", description=__doc__)
    parser.add_argument("--folder", type=Path, default=RESULTS, help="default: results")
    kinds = parser.add_subparsers(dest="kind", required=True)
    kinds.add_parser("costs", help="host time of an eager call, and of a process's first")
    own = kinds.add_parser("model", help="perplexity before and after quantize_")
    own.add_argument("name", help="a model on the Hugging Face hub")
    own.add_argument("text", type=Path, help="test.txt of WikiText-2")
    own.add_argument("layers", type=Path, help="the file of layers to write")
    kinds.add_parser("layers", help="those layers on the GPU").add_argument("layers", type=Path)
    args = parser.parse_args()
    if not (card := "cpu" if args.kind == "model" else card_at_hand()):
        parser.error("nvidia-smi found no GPU")
    if args.kind == "model":
        measured = model.perplexities(args.name, args.text, args.layers)
    else:
        measured = costs.measure() if args.kind == "costs" else model.agreement(args.layers)
    state = checkout_state(ROOT)
    commit = short_commit(state) + "-dirty" * bool(state["dirty"])
    text = json.dumps({"commit": commit, **measured}, indent=1)
    (args.folder / f"operators-{args.kind}-{card}.json").write_text(f"{text}\n")
    print(text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
