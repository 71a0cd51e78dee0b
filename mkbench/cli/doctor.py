from dataclasses import asdict
from pathlib import Path

import click

from mkbench.cli.common import (
    device_option,
    exits,
    fraction,
    out_option,
    print_json,
    wait_option,
    warn,
)
from mkbench.errors import BadInput, CannotJudge

THRESHOLD, PAIRS = 0.01, 300
THRESHOLDS = (0.001, 0.25)


@click.command("doctor")
@exits
@wait_option(0)
@click.option("--calibrate", is_flag=True, help="Measure how often this machine's verdicts err.")
@click.option(
    "--threshold",
    metavar="FRACTION",
    callback=fraction,
    help=f"To calibrate at; twice as much is planted.  [default: {THRESHOLD:.0%}]",
)
@click.option(
    "--pairs",
    type=click.IntRange(3, 10_000),
    help=f"Identical pairs to race; a third as many are planted.  [default: {PAIRS}]",
)
@device_option
@out_option
def command(
    wait: float,
    calibrate: bool,
    threshold: float | None,
    pairs: int | None,
    device: str,
    out: Path | None,
    as_json: bool,
) -> int:
    """Say whether this machine can measure, or how well. Exits 3 if it cannot."""
    if not calibrate:
        if threshold is not None or pairs or out or device != "cuda":
            raise BadInput("--threshold, --pairs, --device and --out go with --calibrate")
        return _examine(wait, as_json)
    threshold = THRESHOLD if threshold is None else threshold
    if not THRESHOLDS[0] <= threshold <= THRESHOLDS[1]:
        raise BadInput(
            "--threshold: calibration takes one from {:.1%} to {:.0%}".format(*THRESHOLDS)
        )

    from mkbench.cli.measure import report, setting_for
    from mkbench.supervisor.calibrate import calibrate as run

    with setting_for(device, wait) as setting:
        measured = run(setting, threshold, pairs or PAIRS, out)
    if measured.stopped:
        warn(f"Stopped: {measured.stopped}.")
    return report(measured.record, measured.path, as_json)


def _examine(wait: float, as_json: bool) -> int:
    from mkbench.engine.bench import Bench
    from mkbench.engine.jobs.doctor import Finding, examine_gpu, examine_software
    from mkbench.judge.verdict import NOT_JUDGED, PASS, Verdict
    from mkbench.report.terminal import Terminal
    from mkbench.supervisor.client import Worker
    from mkbench.supervisor.lock import GpuLock

    with GpuLock(wait, warn) as lock, Worker() as worker:
        findings = worker.call(examine_software)
        try:
            lock.take(worker.call(Bench.find_card, "cuda").name)
            findings += worker.call(examine_gpu)
        except CannotJudge as error:
            findings.append(Finding("GPU", False, str(error).removesuffix(", or `mkbench doctor`")))
    faults = [each.detail for each in findings if not each.good]
    verdict = (
        Verdict(NOT_JUDGED, faults[0]) if faults else Verdict(PASS, "this machine can measure")
    )
    if as_json:
        print_json({**verdict.to_json(), "findings": [*map(asdict, findings)]})
    else:
        terminal = Terminal()
        rows = [(each.subject, "ok" if each.good else "NO", each.detail) for each in findings]
        terminal.table(("check", "", "found"), rows, left=3)
        terminal.verdict(verdict.word, verdict.reason)
    return verdict.exit_code
