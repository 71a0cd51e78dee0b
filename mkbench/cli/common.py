"""Options that several commands share, and the one place where results and failures leave."""

import difflib
import functools
import json
import re
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mkbench.__main__ import STOPS
from mkbench.errors import BadInput, CannotJudge, MkbenchError, as_failure, writing_to
from mkbench.record.reader import read_record
from mkbench.record.types import Record
from mkbench.record.writer import is_record
from mkbench.spec.sweep import MAX_SECONDS, SANITIZERS, Shard

if TYPE_CHECKING:
    from mkbench.judge.verdict import Verdict
    from mkbench.report.terminal import Terminal

LATEST = "\0latest"  # the value of a bare --resume; no path can be this
_UNFOLDED = "mkbench.unfolded"

Command = Callable[..., int]
Decorator = Callable[[Command], Command]
Document = Callable[[], Mapping[str, object]]  # it is made only for --json


def seconds_option(name: str, default: float, help: str, *, zero: bool = False) -> Decorator:
    def valid(context: click.Context, option: click.Parameter, seconds: float) -> float:
        if not (0 < seconds <= MAX_SECONDS or (zero and seconds == 0)):
            least = "at least" if zero else "above"
            raise click.BadParameter(f"it must be {least} 0 and at most {MAX_SECONDS}")
        return seconds

    shown: dict[str, Any] = dict(show_default=True, metavar="SECONDS", help=help)
    return click.option(name, type=float, default=default, callback=valid, **shown)


def wait_option(default: float) -> Decorator:
    help = "How long to wait for another mkbench that is using the GPU."
    return seconds_option("--wait", default, help, zero=True)


def output_option(name: str, help: str, default: str | None = None) -> Decorator:
    kind = click.Path(dir_okay=False, readable=False, path_type=Path)
    return click.option(name, type=kind, default=default, show_default=bool(default), help=help)


def _shard(context: click.Context, option: click.Parameter, text: str | None) -> Shard | None:
    if text is None:
        return None
    numbers = re.fullmatch(r" *([0-9]{1,9}) */ *([0-9]{1,9}) *", text)
    try:
        return Shard(*map(int, numbers.groups() if numbers else (0, 0)))
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def fraction(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= value < 1:
            return value
    raise click.BadParameter("it must be at least 0 and below 1, as in 0.04 or 4%")


no_racecheck_option = click.option(
    "--no-racecheck",
    is_flag=True,
    envvar="MKBENCH_NO_RACECHECK",
    help="Do not run racecheck on each lane's smallest shape, which takes up to 60 s for a sweep.",
)
all_option = click.option(
    "--all",
    is_flag=True,
    expose_value=False,
    callback=lambda context, option, given: context.meta.update({_UNFOLDED: given}),
    help="Show every setting of a long sweep, and not only each shape's best few.",
)
threshold_option = click.option(
    "--threshold",
    metavar="FRACTION",
    callback=fraction,
    help="Smaller differences between runs are SAME.  [default: the stricter run's, plus 1%]",
)
device_option = click.option(
    "--device",
    type=click.Choice(["cuda", "cpu", "auto"]),
    default="cuda",
    show_default=True,
    help="cpu compiles the CUDA lanes and runs only the torch lane; auto picks one.",
)
timeout_option = seconds_option(
    "--timeout", 60, "How long one step of one cell may take before it counts as hung."
)
out_option = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The record to write.  [default: a new file under ./results]",
)
shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="8:4096:4096|m=8",
    help="Run only the shapes that have these values. A whole shape need not be in the sweep.",
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KNOB=VALUE",
    help="Run only this value of the knob, whether or not the sweep has it.",
)
shard_option = click.option(
    "--shard",
    metavar="I/N",
    callback=_shard,
    help="Take only every N-th shape, from the I-th on. `mkbench merge` joins shards' records.",
)
resume_option = click.option(
    "--resume",
    metavar="[RECORD]",
    help="Finish an interrupted record.  [alone: the latest of this sweep, or of --out]",
)


def measuring_options(command: Command) -> Command:
    options = [shape_option, set_option, device_option, out_option, resume_option, shard_option]
    for option in reversed([*options, timeout_option, wait_option(600)]):
        command = option(command)
    return command


def lane_option(default: str | None) -> Decorator:
    return click.option(
        "--lane",
        "lanes",
        multiple=True,
        default=[default] if default else [],
        metavar="served|both|all|NAME",
        help=f"both is the served lane and its baseline.  [default: {default or 'the sweep says'}]",
    )


class MeasuringCommand(click.Command):
    """--sanitize and --resume may stand alone. click would take the target for their value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        filled = []
        for word, after in zip(args, [*args[1:], "-"], strict=False):
            filled.append(word)
            if word == "--sanitize" and not difflib.get_close_matches(after, SANITIZERS, 1, 0.8):
                filled.append(SANITIZERS[0])
            elif word == "--resume" and not names_a_record(after):
                filled.append(LATEST)
        return super().parse_args(ctx, filled)


def was_typed(option: str) -> bool:
    source = click.get_current_context().get_parameter_source(option)
    return source is not click.ParameterSource.DEFAULT


def names_a_record(target: str) -> bool:
    return target.endswith(".jsonl") or is_record(Path(target))


def record_in_place_of_a_run(path: Path, options: dict[str, Any]) -> Record:
    """Reads a record, and refuses any of these options for measuring that was typed."""
    for option in click.get_current_context().command.params:
        if option.name in options and was_typed(option.name):
            raise BadInput(f"{option.opts[0]} is for a sweep to be run, and {path} is a record")
    return read_record(path)


def json_or_terminal(document: Document) -> "Terminal | None":
    """Prints the document under --json. Otherwise it returns a terminal to show the result on."""
    if click.get_current_context().params["as_json"]:
        _print_json(document())
        return None
    from mkbench.report.terminal import Terminal

    terminal = Terminal()
    terminal.folds = not click.get_current_context().meta.get(_UNFOLDED)
    return terminal


def _print_json(document: Mapping[str, object]) -> None:
    with writing_to("output"):
        click.echo(json.dumps(document, allow_nan=False))


def conclude(
    verdict: "Verdict",
    document: Document,
    show: Callable[["Terminal"], None],
    record: Path | None = None,
) -> int:
    """Prints a result and returns its verdict's exit code. `record` holds what was judged."""
    named = {"record": str(record)} if record else {}
    if out := json_or_terminal(lambda: {**named, **verdict.to_json(), **document()}):
        show(out)
        if record:
            out.line(f"Record: {record}")
        out.verdict(verdict.word, verdict.reason)
    return verdict.exit_code


def warn(message: str) -> None:
    from mkbench.report.page import plain

    with writing_to("error"):
        click.echo(plain(message), err=True)


def exits(command: Command) -> Callable[..., None]:
    """Adds --json, exits with the command's result, and turns its failures into one line."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead.")
    @functools.wraps(command)
    def run(as_json: bool, **options: Any) -> None:
        for stop in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) == signal.SIG_DFL:  # as it is not under nohup
                signal.signal(stop, signal.default_int_handler)
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)  # which were held back at start-up
            code = command(**options)
        except (Exception, KeyboardInterrupt) as error:
            code = _report(as_failure(error), as_json)
        sys.exit(code)

    return run


def _report(error: MkbenchError, as_json: bool) -> int:
    from mkbench.judge.verdict import FAIL, NOT_JUDGED, Verdict

    if not isinstance(error, BadInput):
        word = NOT_JUDGED if isinstance(error, CannotJudge) else FAIL
        return conclude(Verdict(word, str(error)), dict, lambda terminal: None)
    with suppress(CannotJudge):  # the input is bad even if that cannot be said
        warn(f"error: {error}")
    if as_json:
        _print_json({"error": str(error), "exit_code": error.exit_code})
    return error.exit_code
