"""Prints a command's result, as one JSON document or as tables that end in the verdict."""

from collections.abc import Callable, Mapping
from pathlib import Path

from mkbench.cli.common import print_json
from mkbench.judge.verdict import Verdict
from mkbench.report.terminal import Terminal


def conclude(
    verdict: Verdict,
    as_json: bool,
    document: Callable[[], Mapping[str, object]],
    show: Callable[[Terminal], None],
    record: Path | None = None,
) -> int:
    """Returns the verdict's exit code. `record` is the file that holds what was judged."""
    if as_json:
        print_json(
            {**({"record": str(record)} if record else {}), **verdict.to_json(), **document()}
        )
        return verdict.exit_code
    show(terminal := Terminal())
    if record:
        terminal.line(f"Record: {record}")
    terminal.verdict(verdict.word, verdict.reason)
    return verdict.exit_code
