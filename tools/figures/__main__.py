"""Write the figures in README.md and docs/results, and their charts, from one card's records."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools import RESULTS, ROOT
from tools.figures import decode, w4a8
from tools.figures.blocks import filled, pages
from tools.figures.stored import newest_card, records_of
from tools.records.recipes import RECIPES

CHARTS = {"peers": w4a8.CHART, "decode-steps": decode.CHART}  # by their records


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.figures", description=__doc__)
    parser.add_argument("--card", help="such as h200 (default: that of the newest record)")
    card = parser.parse_args(arguments).card or newest_card(RESULTS) or "CARD"
    if not (records := records_of(card, RESULTS)):
        parser.error(f"there is no results/NAME-{card}.jsonl; `make records` makes them")
    for page in pages():
        page.write_text(filled(page.read_text("utf-8"), records), "utf-8")
    print(f"Wrote the figures of {len(records)} records of the {card}.")
    if missing := [name for name in RECIPES if name not in records]:
        print(f"Not measured on it: {', '.join(missing)}.")
    failures = 0
    for name, file in CHARTS.items():
        (chart := ROOT / "docs" / "results" / file).unlink(missing_ok=True)
        failures |= _draw(records[name].path, chart) if name in records else 0
    return failures


def _draw(record: Path, chart: Path) -> int:
    """`mkbench show` exits with the record's verdict, so only the file shows that it drew."""
    command = [sys.executable, "-m", "mkbench", "show", str(record), "--chart", str(chart)]
    subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=False)
    return 0 if chart.is_file() else 1


if __name__ == "__main__":
    sys.exit(main())
