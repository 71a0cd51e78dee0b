from dataclasses import asdict
from pathlib import Path

import click

from mkbench.cli import common
from mkbench.cli.common import conclude, exits, fraction, warn
from mkbench.errors import BadInput, CannotJudge

THRESHOLD, PAIRS = 0.01, 300
LEAST, MOST = 0.001, 0.25  # of the thresholds


@click.command("doctor")
@exits
@common.wait_option(0)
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
@common.device_option
@common.out_option
def command(
    wait: float,
    calibrate: bool,
    threshold: float | None,
    pairs: int | None,
    device: str,
    out: Path | None,
) -> int:
    """Say whether this machine can measure, or how well. Exits 3 if it cannot."""
    if not calibrate:
        if threshold is not None or pairs or out or device != "cuda":
            raise BadInput("--threshold, --pairs, --device and --out go with --calibrate")
        return _examine(wait)
    threshold = THRESHOLD if threshold is None else threshold
    if not LEAST <= threshold <= MOST:
        raise BadInput(f"--threshold: calibration takes one from {LEAST:.1%} to {MOST:.0%}")

    from mkbench.cli.measure import report, setting_for
    from mkbench.supervisor.calibrate import calibrate as run
    from mkbench.supervisor.client import Deadlines

    with setting_for(device, wait, Deadlines()) as setting:
        measured = run(setting, threshold, pairs or PAIRS, out)
    if measured.stopped:
        warn(f"Stopped: {measured.stopped}.")
    return report(measured.record, measured.path)


def _examine(wait: float) -> int:
    from mkbench.engine.bench import Bench
    from mkbench.engine.jobs.doctor import Finding, examine_gpu, examine_software
    from mkbench.judge.verdict import NOT_JUDGED, PASS, Verdict
    from mkbench.supervisor.client import Worker
    from mkbench.supervisor.lock import GpuLock

    with GpuLock(wait, warn) as lock, Worker() as worker:
        findings = worker.call(examine_software)
        try:
            lock.take(worker.call(Bench.find_card, "cuda").name)
            findings += worker.call(examine_gpu)
        except CannotJudge as error:
            findings.append(Finding("GPU", False, str(error).removesuffix(", or `mkbench doctor`")))
    faults = (Verdict(NOT_JUDGED, each.detail) for each in findings if not each.good)
    verdict = next(faults, Verdict(PASS, "this machine can measure"))
    rows = [(each.subject, "ok" if each.good else "NO", each.detail) for each in findings]
    document, header = {"findings": [*map(asdict, findings)]}, ("check", "", "found")
    return conclude(verdict, lambda: document, lambda out: out.table(header, rows, left=3))
