from dataclasses import replace
from typing import Any

import click

from mkbench.cli.common import MeasuringCommand, exits, lane_option, measuring_options
from mkbench.errors import BadInput
from mkbench.spec.sweep import SANITIZERS, Sweep

MAX_REPEAT = 1_000_000


@click.command("exact", cls=MeasuringCommand)
@exits
@measuring_options
@lane_option("served")
@click.option(
    "--repeat",
    type=click.IntRange(2, MAX_REPEAT),
    metavar="N",
    help="Launches on each fixture, which must all give one hash.  [default: 10]",
)
@click.option(
    "--sanitize",
    type=click.Choice(SANITIZERS),
    multiple=True,
    help="Also run each cell under this tool of compute-sanitizer.  [alone: memcheck]",
)
@click.argument("target", default="ksr")
def command(
    target: str, repeat: int | None, sanitize: tuple[str, ...], as_json: bool, **options: Any
) -> int:
    """Check exactness only, on the sweep's cells and those of its `exact:` section.

    TARGET is as for `sweep`, and defaults to ksr.
    """
    from mkbench.cli.measure import measure, report
    from mkbench.run.sanitizer import find_sanitizer
    from mkbench.spec.narrow import Choice, narrowed
    from mkbench.spec.outline import Outline
    from mkbench.spec.target import with_exact_cells

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        sweep = narrowed(with_exact_cells(sweep), family, choice)
        return replace(sweep, repeat=repeat, sanitize=tuple(dict.fromkeys(sanitize)))

    if sanitize:
        if options["device"] == "cpu":
            raise BadInput("--sanitize watches a GPU, so it does not go with --device cpu")
        find_sanitizer()
        options["device"] = "cuda"
    return report(*measure("exact", target, narrow, **options), as_json)
