"""Names every generated block, and fills those of a page."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from mkbench.judge.verdict import PASS
from mkbench.record.types import Record
from mkbench.spec.sweep import pairs_text
from tools import ROOT, kernelbench
from tools.figures import (
    decode,
    gguf,
    harness,
    nvfp4,
    operators,
    overview,
    portable,
    sparse,
    topk,
    w4a8,
)
from tools.figures.markdown import paragraph
from tools.figures.regret import regret
from tools.figures.stored import Stored
from tools.tuners import report
from tools.tuners.contest import Contest
from tools.tuners.rivals import RIVALS

Figures = Callable[[Record], Iterator[str]]  # gives a block's paragraphs and tables

OF_ALL_RECORDS = {
    "headline": overview.headline,
    "index": overview.index,
    "operators/lanes": operators.lanes,
    "operators/costs": operators.costs,
    "operators/model": operators.model,
    "operators/layers": operators.layers,
    "portable": portable.paths,
    "kernelbench": kernelbench.figures,
}
# A block that has its record's name also says how that was made and judged. Another block of the
# same record is named RECORD/PART, and follows it on the page.
OF_ONE_RECORD: dict[str, Figures] = {
    "peers": w4a8.peers,
    "peers/speedups": w4a8.speedups,
    "w4a8-8b": w4a8.matrices,
    "decode": decode.lanes,
    "decode-sizes": decode.sizes,
    "decode-steps": decode.steps,
    "ksr": w4a8.ksr,
    "ksr/regret": regret,
    "unseen": regret,
    "ksr-stamps": w4a8.stamps,
    "topk": topk.grid,
    "topk/geomeans": topk.geomeans,
    "topk-hard": topk.hard,
    "nvfp4-gemv": nvfp4.gemv,
    "nvfp4-gemm": nvfp4.gemm,
    "nvfp4-dispatch": nvfp4.dispatch,
    "nvfp4-dispatch/regret": regret,
    "prefill": gguf.dense,
    "prefill/stagings": gguf.staging_costs,
    "prefill-small": gguf.dense,
    "gguf-decode": gguf.decode,
    "prefill-4bit": gguf.formats,
    "moe-4bit": gguf.formats,
    "prefill-magnitudes": gguf.ranges,
    "moe": gguf.routed,
    "sparse-attention": sparse.attention,
    "qsa-score": sparse.scoring,
    "qsa": sparse.whole_path,
    "qsa-pool": sparse.pooling,
    "sparse-mask": sparse.masks,
    "calibration": harness.calibration,
    "overlap": harness.overlap,
    "profile": harness.profile,
}
OF_A_CONTEST = {f"tuners/{example}": example for example in RIVALS}
BLOCK = re.compile(
    r"(<!-- figures: (\S+) -->\n)(?:(?!<!-- figures: ).)*?(<!-- end of figures -->)", re.DOTALL
)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs" / "results").glob("*.md"))]


def filled(page: str, records: Mapping[str, Stored]) -> str:
    """Replace the text of each block, and leave the rest of the page as it is."""

    def fill(match: re.Match[str]) -> str:
        return match[1] + "\n\n".join(_block(match[2], records)) + f"\n\n{match[3]}"

    return BLOCK.sub(fill, page)


def _block(name: str, records: Mapping[str, Stored]) -> Iterator[str]:
    if name in OF_ALL_RECORDS:
        yield from OF_ALL_RECORDS[name](records)
        return
    if name in OF_A_CONTEST:
        yield from _contest(OF_A_CONTEST[name], next(iter(records.values())))
        return
    figures, (record_name, _, part) = OF_ONE_RECORD[name], name.partition("/")
    if not (stored := records.get(record_name)):
        yield f"This was {overview.NOT_MEASURED}."
        return
    yield from figures(stored.record)
    if not part:
        yield paragraph(_origin(stored))


def _contest(example: str, beside: Stored) -> Iterator[str]:
    contest = Contest(example, beside.path.parent, beside.card)
    if contest.replays_file.exists():  # which is made last
        yield from (*report.figures(contest), report.origin(contest))
    else:
        yield f"This was {overview.NOT_MEASURED}."


def _origin(stored: Stored) -> str:
    run, verdict = stored.record.run, stored.verdict
    text = f"From `mkbench {stored.recipe.command}` on an {run.model} ({stored.link})."
    text += f" {PASS}: {verdict.reason}." if verdict.word == PASS else stored.objection
    for known in run.sweep.known_slower if run.sweep.baseline else ():
        text += (
            f" At {pairs_text(known.shape)} the sweep accepts up to {known.up_to:g} x the time of "
            f"`{run.sweep.baseline}`, since {known.why}."
        )
    return text
