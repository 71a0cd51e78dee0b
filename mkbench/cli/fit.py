from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mkbench.cli import common
from mkbench.cli.common import exits, json_or_terminal
from mkbench.errors import BadInput, CannotJudge
from mkbench.record.types import Record
from mkbench.spec.outline import Outline
from mkbench.spec.sweep import REGIMES, Sweep

if TYPE_CHECKING:
    from mkbench.engine.jobs.fit import Fit
    from mkbench.report.page import Page


@click.command("fit", cls=common.MeasuringCommand)
@exits
@common.measuring_options
@click.option("--regime", type=click.Choice(REGIMES), help="[default: the first]")
@click.option("--save", is_flag=True, help="Use the constants on this model of GPU from now on.")
@click.argument("target", metavar="SWEEP|RECORD")
@click.argument("family", required=False)
def command(target: str, family: str | None, regime: str | None, save: bool, **options: Any) -> int:
    """Fit a family's cost model to its times on this GPU, and print the constants.

    SWEEP is a target as for `sweep`. A RECORD of one needs no GPU; FAMILY is then the folder of a
    family that is not shipped.
    """
    from mkbench.engine.jobs.fit import fit
    from mkbench.spec.fitted import save_fitted
    from mkbench.spec.target import find_target
    from mkbench.supervisor.client import Host
    from mkbench.supervisor.source import fetched

    if common.names_a_record(target):
        record, path = common.record_in_place_of_a_run(Path(target), options), Path(target)
    else:
        (record, path), family = _measure(target, regime, options), family or target
    sweep, model = record.run.sweep, record.run.model
    if not record.run.kind.timed or record.run.device != "cuda":
        raise BadInput(f"{path} has no times from a GPU; `mkbench sweep` records them")
    with fetched(find_target(family or sweep.family)) as source, Host(source) as host:
        if (name := host.read_sweep().family) != sweep.family:
            raise BadInput(f"{path} is a record of {sweep.family}, and not of {name}")
        found = host.call(fit, record, regime := regime or sweep.regimes[0])
    if saved := save and found.regret_after < found.regret_before:
        save_fitted(found.path, name, model, found.fitted)
    document = {"family": name, "origin": source.target.origin, "regime": regime, **asdict(found)}
    document |= {"path": str(found.path), "saved": saved}
    if out := json_or_terminal(lambda: document):
        out.heading(f"{name} on {model}: {found.plans} plans in {regime}")
        out.note(f"The family {name} is from {source.target.origin}.")
        _show(out, found)
        if saved:
            out.note(f"Saved in {found.path}. Delete it to go back to the shipped constants.")
        elif save:
            out.note("Nothing is saved, since the present constants choose at least as well.")
    return 0


def _measure(target: str, regime: str | None, options: dict[str, Any]) -> tuple[Record, Path]:
    from mkbench.cli.measure import measure
    from mkbench.engine.jobs.sweep import SWEEP
    from mkbench.spec.narrow import Choice, narrowed, serving

    def narrow(sweep: Sweep, family: Outline, choice: Choice) -> Sweep:
        modelled = serving(sweep, family, next(iter(family.lanes)))
        return narrowed(replace(modelled, regimes=(regime or sweep.regimes[0],)), family, choice)

    record, path = measure(SWEEP, target, narrow, **options)
    if not record.complete:
        raise CannotJudge(f"{path} is not complete, so nothing is fitted")
    return record, path


def _show(out: "Page", found: "Fit") -> None:
    rows = [[k, f"{value:.4g}", f"{found.fitted[k]:.4g}"] for k, value in found.present.items()]
    rows.append(["error", f"{found.error_before:.1%}", f"{found.error_after:.1%}"])
    rows.append(["regret", f"{found.regret_before:.1%}", f"{found.regret_after:.1%}"])
    out.table(("constant", "present", "fitted"), rows)
    out.note("The error is the root mean square of log(estimate / time) over these plans.")
    out.note("The regret is what the plan of least estimate loses to each shape's quickest.")
