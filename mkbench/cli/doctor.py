from dataclasses import asdict

import click

from mkbench.cli.common import exits, print_json


@click.command("doctor")
@exits
def command(as_json: bool) -> int:
    """Say whether this machine can measure. Exits 3 if it cannot."""
    from mkbench.judge.verdict import NOT_JUDGED, PASS, Verdict
    from mkbench.report.terminal import Terminal
    from mkbench.run.client import Worker

    with Worker() as worker:
        findings = worker.call("examine")
    faults = [each.detail for each in findings if not each.good]
    verdict = (
        Verdict(NOT_JUDGED, faults[0]) if faults else Verdict(PASS, "this machine can measure")
    )
    if as_json:
        outcome = {"verdict": verdict.word, "reason": verdict.reason}
        print_json(
            {**outcome, "exit_code": verdict.exit_code, "findings": [*map(asdict, findings)]}
        )
    else:
        terminal = Terminal()
        rows = [(each.subject, "ok" if each.good else "NO", each.detail) for each in findings]
        terminal.table(("check", "", "found"), rows, left=3)
        terminal.verdict(verdict.word, verdict.reason)
    return verdict.exit_code
