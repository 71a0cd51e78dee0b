from dataclasses import asdict
from pathlib import Path

import click

from mkbench.cli.common import conclude, exits, json_or_terminal, seconds_option
from mkbench.errors import BadInput

timeout_option = seconds_option("--timeout", 300, "How long a repository may take to answer.")


@click.group("pins")
def command() -> None:
    """Check and bump pinned kernel sources. Needs no GPU.

    A pin is a *.config file with a repo= line, a sha= line, and optionally a paths= line.
    """


@command.command("check")
@exits
@click.option(
    "--online", is_flag=True, help="Ask each repository, and report how far the pin lags."
)
@timeout_option
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
def check(files: tuple[Path, ...], online: bool, timeout: float) -> int:
    """Check that each pin names one commit, and with --online that it is on the default branch."""
    from mkbench.judge.verdict import PASS, Verdict, count, worst_of
    from mkbench.pins.check import check_pin, pin_problems
    from mkbench.report.page import styled
    from mkbench.report.terminal import Terminal

    states = [check_pin(path, online=online, timeout_s=timeout) for path in files]
    good = f"{count(len(states), 'pin')} {'found upstream' if online else 'well formed'}"
    problems = pin_problems(states)
    verdict = Verdict(*worst_of(problems)) if problems else Verdict(PASS, good)

    def show(terminal: Terminal) -> None:
        for state in states:
            terminal.line(styled(state.verdict), f"  {state.reason}")

    return conclude(verdict, lambda: {"pins": [*map(asdict, states)]}, show)


@command.command("range")
@exits
@timeout_option
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("new_sha")
def commit_range(file: Path, new_sha: str, timeout: float) -> int:
    """List the commits and kernel files between a pin and NEW_SHA. The pin is not changed."""
    from mkbench.pins.bump import describe_bump
    from mkbench.pins.pin import is_sha, read_pin, sha_flaw
    from mkbench.report.pins import show_bump

    if not is_sha(new_sha):
        raise BadInput(f"NEW_SHA {sha_flaw(new_sha)}")
    bump = describe_bump(read_pin(file), new_sha, timeout)
    document = {"count": len(bump.commits), **asdict(bump), "exit_code": 0}
    if out := json_or_terminal(lambda: document):
        show_bump(out, bump)
    return 0
