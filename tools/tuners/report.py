"""Sets a contest's tuners side by side, in Markdown."""

import json
from collections.abc import Iterator

from mkbench.judge.winners import knobs_text
from mkbench.record.reader import read_record
from mkbench.spec.space import Space
from mkbench.spec.sweep import FLOOR
from tools.figures.markdown import micros, mnk, number, paragraph, short_commit, table
from tools.tuners.contest import Contest
from tools.tuners.replay import launched

NEAR = 1.02  # times the exhaustive best


def figures(contest: Contest) -> Iterator[str]:
    """Every winner's time is from the one sweep in which they met."""
    cells = [cell for cell in read_record(contest.record("winners")).cells if cell.lane != FLOOR]
    winners, rival = contest.winners(), contest.rival()
    us = {k: next(c.median_us for c in cells if c.knobs == knobs) for k, knobs in winners.items()}

    def row(kind: str, name: str, seconds: float, tried: object) -> list[object]:
        own, best = us.get(kind), us.get("exhaustive")
        over = number(own / best if own and best else None, ".3f")
        setting = knobs_text(winners[kind]) if kind in winners else "none"
        return [name, setting, f"{seconds:.0f}", tried, micros(own), over]

    def searched(kind: str, name: str) -> list[object]:
        attempts = contest.outcome(kind).attempts
        return row(kind, name, max(each.at_s for each in attempts), len(launched(attempts)))

    cached = f" ({rival.tried - rival.compiled} cached)" * (rival.compiled < rival.tried)
    rows = [
        searched("search", "`mkbench search`"),
        row("rival", rival.name, rival.seconds, f"{rival.tried}{cached}"),
        searched("exhaustive", "every setting, after that search"),
    ]
    yield table(["tuner", "winner", "s", "settings tried", "µs", "over the best"], rows, left=2)
    ratios = json.loads(contest.replays_file.read_text())
    yield paragraph(
        f"Replayed with other seeds and as many tries, {sum(each <= NEAR for each in ratios)} of "
        f"{len(ratios)} searches came within {NEAR - 1:.0%} of the best, and the worst took "
        f"{max(ratios):.3f} x its time."
    )


def origin(contest: Contest) -> str:
    """Says what was searched, with links to the files from a page in docs/results."""
    run = read_record(contest.record("search")).run
    files = {kind: contest.record(kind) for kind in ("search", "exhaustive", "winners")}
    files |= {"rival": contest.rival_file, "replays": contest.replays_file}
    links = ", ".join(f"[{kind}](../../results/{path.name})" for kind, path in files.items())
    return paragraph(
        f"From {Space.of(run.sweep).size:,} settings at {mnk(run.sweep.shapes[0])} in "
        f"`{run.sweep.regimes[0]}`, on an {run.model} at commit "
        f"{short_commit(run.git)} ({links})."
    )
