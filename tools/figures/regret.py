"""The table of what a family's rules lose to the best swept setting."""

from collections.abc import Iterator

from mkbench.judge.regret import tune
from mkbench.record.types import Record
from tools.figures.markdown import ABSENT, table


def regret(record: Record) -> Iterator[str]:
    """Give a row for each value of the `rule` knob, in each regime."""
    sweep = record.run.sweep
    rows = (
        [
            f"`{(sweep.defaults | rule.variant.knobs)['rule']}`",
            f"`{regime}`",
            len(rule.picks),
            *(f"{ratio - 1:.1%}" for ratio in (ratios.geomean, ratios.worst)),
            ratios.worst_shape if ratios.worst > 1 else ABSENT,
        ]
        for regime in sweep.regimes
        for rule in tune(record, regime).rules
        if (ratios := rule.ratios)
    )
    yield table(["rule", "regime", "shapes", "geomean", "worst", "at"], rows, left=2)
