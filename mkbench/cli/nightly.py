from dataclasses import replace
from pathlib import Path

import click

from mkbench.cli import common
from mkbench.cli.common import exits, print_json


@click.command("nightly")
@exits
@common.device_option
@click.option(
    "--dir",
    "root",
    type=click.Path(readable=False, path_type=Path),
    default="results/nightly",
    show_default=True,
    help="Where nights and accepted baselines are kept.",
)
@click.option("--accept", is_flag=True, help="Make this run the baseline, if it passes.")
@click.option("--accept-slower", is_flag=True, help="The same, even if it loses to the old one.")
@click.option(
    "--pin",
    "pins",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Check this pin too, besides those that the sweeps use. May be repeated.",
)
@click.option("--offline", is_flag=True, help="Check only the form of pins.")
@click.option("--share-gpu", is_flag=True, help="Allow other processes on the card, if idle.")
@common.threshold_option
@common.seconds_option("--budget", 3600, "How long all the work may take, not counting --wait.")
@common.wait_option(3600)
@common.timeout_option
@click.argument("sweeps", nargs=-1)
def command(
    *,
    sweeps: tuple[str, ...],
    device: str,
    root: Path,
    accept: bool,
    accept_slower: bool,
    pins: tuple[Path, ...],
    offline: bool,
    share_gpu: bool,
    threshold: float | None,
    budget: float,
    wait: float,
    timeout: float,
    as_json: bool,
) -> int:
    """Check, time and compare with the accepted baseline, unattended.

    SWEEPS are targets as for `sweep`, and default to all the shipped sweeps. It writes the records,
    junit.xml, summary.md and report.html.
    """
    from mkbench.cli.measure import setting_for
    from mkbench.nightly.night import Order, run_night
    from mkbench.nightly.one_sweep import Policy
    from mkbench.nightly.store import Store
    from mkbench.report.night import night_document, show_night
    from mkbench.report.page import verdict_line
    from mkbench.report.terminal import Terminal
    from mkbench.supervisor.client import Deadlines

    policy = Policy(
        threshold=threshold, accept=accept or accept_slower, accept_slower=accept_slower
    )
    order = Order(sweeps=sweeps, pins=pins, online=not offline, policy=policy, store=Store(root))
    with setting_for(device, wait, Deadlines(timeout, budget)) as setting:
        night, folder = run_night(order, replace(setting, alone=not share_gpu))
    if as_json:
        print_json({"folder": folder and str(folder), **night_document(night)})
    else:
        terminal = Terminal()
        show_night(terminal, night)
        if folder:
            terminal.line(f"Files: {folder}")
        verdict_line(terminal, night.verdict.word, night.verdict.reason, night.commit)
    return night.exit_code
