from dataclasses import asdict

import click

from mkbench.cli.common import exits, print_json, wait_option, warn
from mkbench.errors import CannotJudge


@click.command("doctor")
@exits
@wait_option(0)
def command(wait: float, as_json: bool) -> int:
    """Say whether this machine can measure. Exits 3 if it cannot."""
    from mkbench.judge.verdict import NOT_JUDGED, PASS, Verdict
    from mkbench.report.terminal import Terminal
    from mkbench.run.client import Worker
    from mkbench.run.lock import GpuLock
    from mkbench.run.messages import Finding

    with GpuLock(wait, warn) as lock, Worker() as worker:
        findings = worker.call("examine_software")
        try:
            lock.take(worker.call("find_card", "cuda").name)
            findings += worker.call("examine_gpu")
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
