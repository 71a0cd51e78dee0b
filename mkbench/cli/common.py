"""Options that several commands share, and the one place where failures become exit codes."""

import functools
import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mkbench.errors import BadInput, CannotJudge, MkbenchError

MAX_TIMEOUT_S = 86_400

Command = Callable[..., int]


def _valid_timeout(context: click.Context, option: click.Parameter, seconds: float) -> float:
    if not 0 < seconds <= MAX_TIMEOUT_S:
        raise click.BadParameter(f"it must be above 0 and at most {MAX_TIMEOUT_S}")
    return seconds


def measuring_options(command: Command) -> Command:
    options = (
        click.option(
            "--device",
            type=click.Choice(["cuda", "cpu", "auto"]),
            default="cuda",
            show_default=True,
            help="cpu compiles the CUDA lanes and runs only the torch lane; auto picks one.",
        ),
        click.option(
            "--out",
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="The record to write.  [default: a new file under ./results]",
        ),
        click.option(
            "--timeout",
            type=float,
            default=60,
            show_default=True,
            metavar="SECONDS",
            callback=_valid_timeout,
            help="How long one step of one cell may take before it counts as hung.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


lane_option = click.option(
    "--lane",
    default="served",
    show_default=True,
    metavar="served|both|all|NAME",
    help="both is the served lane and its baseline.",
)


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def warn(message: str) -> None:
    from mkbench.report.terminal import plain

    click.echo(plain(message), err=True)


def exits(command: Command) -> Callable[..., None]:
    """Adds --json, exits with the command's result, and turns its failures into one line."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead.")
    @functools.wraps(command)
    def run(**options: Any) -> None:
        for stop in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) == signal.SIG_DFL:  # as it is not under nohup
                signal.signal(stop, signal.default_int_handler)
        try:
            code = command(**options)
        except KeyboardInterrupt:
            code = _report(CannotJudge("interrupted"), options["as_json"])
        except MkbenchError as error:
            code = _report(error, options["as_json"])
        sys.exit(code)

    return run


def _report(error: MkbenchError, as_json: bool) -> int:
    from mkbench.judge.verdict import NOT_JUDGED
    from mkbench.report.terminal import Terminal

    if isinstance(error, BadInput):
        warn(f"error: {error}")
        if as_json:
            print_json({"error": str(error), "exit_code": error.exit_code})
    elif as_json:
        print_json({"verdict": NOT_JUDGED, "reason": str(error), "exit_code": error.exit_code})
    else:
        Terminal().verdict(NOT_JUDGED, str(error))
    return error.exit_code
