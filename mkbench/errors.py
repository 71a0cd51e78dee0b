"""Failures that end a command with one line and an exit code, never a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class MkbenchError(Exception):
    exit_code = 1


class Failed(MkbenchError):
    """What was asked about is wrong, as with a pin whose commit does not exist."""


class BadInput(MkbenchError):
    """The command line, a sweep file, a family or a record cannot be used."""

    exit_code = 2


class CannotJudge(MkbenchError):
    """The input is fine, but this machine cannot give an answer now."""

    exit_code = 3


@contextmanager
def os_errors_as(kind: type[MkbenchError], what: object, advice: str = "") -> Iterator[None]:
    """Turns an OSError into one line: what failed, the system's reason, and any advice."""
    try:
        yield
    except OSError as error:
        raise kind(f"{what}: {error.strerror}" + (f"; {advice}" if advice else "")) from error


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Says that a name is unknown, and what was probably meant."""
    by_lower = {each.lower(): each for each in valid}
    complaint = f"unknown {kind} {name[:60]!r}"
    if not by_lower:
        return f"{complaint}; there are none"
    nearest = difflib.get_close_matches(name[:60].lower(), by_lower, n=1, cutoff=0.4)
    hint = f"; did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    return f"{complaint}{hint} (valid: {', '.join(by_lower.values())})"
