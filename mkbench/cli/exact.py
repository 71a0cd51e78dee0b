from dataclasses import replace
from typing import Any

import click

from mkbench.cli.common import MeasuringCommand, exits, lane_option, measuring_options
from mkbench.errors import BadInput
from mkbench.spec.outline import Outline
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
@click.option(
    "--magnitudes",
    is_flag=True,
    help="Instead, scale the family's activations across the decades, and show where each of the "
    "sweep's lanes is right. Only the served lane can fail.",
)
@click.option("--span", metavar="LOW:HIGH", help="Of --magnitudes.  [default: 1e-30:1e30]")
@click.argument("target", default="ksr")
def command(
    target: str,
    repeat: int | None,
    sanitize: tuple[str, ...],
    magnitudes: bool,
    span: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Check exactness only, on the sweep's cells and those of its `exact:` section.

    TARGET is as for `sweep`, and defaults to ksr.
    """
    from mkbench.cli.measure import measure, report
    from mkbench.engine.jobs.exact import EXACT
    from mkbench.spec.narrow import Choice, narrowed
    from mkbench.spec.target import with_exact_cells
    from mkbench.supervisor.sanitizer import find_sanitizer

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        sweep = narrowed(with_exact_cells(sweep), family, choice)
        return replace(sweep, repeat=repeat, sanitize=tuple(dict.fromkeys(sanitize)))

    if magnitudes:
        if repeat or sanitize:
            other = "--repeat" if repeat else "--sanitize"
            raise BadInput(f"--magnitudes launches once at each, so it does not go with {other}")
        return _scale(target, span, as_json, options)
    if span is not None:
        raise BadInput("--span goes with --magnitudes")
    if sanitize:
        if options["device"] == "cpu":
            raise BadInput("--sanitize watches a GPU, so it does not go with --device cpu")
        find_sanitizer()
        options["device"] = "cuda"
    return report(*measure(EXACT, target, narrow, **options), as_json)


def _scale(target: str, span: str | None, as_json: bool, options: dict[str, Any]) -> int:
    from mkbench.cli.measure import measure, report
    from mkbench.engine.jobs.exact import MAGNITUDES
    from mkbench.spec.ladder import DEFAULT_SPAN, span_of
    from mkbench.spec.narrow import Choice, cells_to_scale

    ends = DEFAULT_SPAN if span is None else span_of(span)

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        return replace(cells_to_scale(sweep, family, choice), magnitudes=ends)

    if click.get_current_context().get_parameter_source("lanes") is click.ParameterSource.DEFAULT:
        options["lanes"] = ()
    return report(*measure(MAGNITUDES, target, narrow, **options), as_json)
