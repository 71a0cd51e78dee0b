"""Failures that end a command with one line and an exit code, never a traceback."""

import difflib
import errno
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

_MACHINES_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EPIPE)


class MkbenchError(Exception):
    exit_code = 1


class Failed(MkbenchError):
    """What was asked about is wrong, as with a pin whose commit does not exist."""


class BadInput(MkbenchError):
    """The command line, a sweep file, a family or a record cannot be used."""

    exit_code = 2


class BadArgument(BadInput, ValueError):
    """An operator cannot take this tensor or value."""


class CannotJudge(MkbenchError):
    """The input is fine, but this machine cannot give an answer now."""

    exit_code = 3


@contextmanager
def os_errors_as(kind: type[MkbenchError], what: object, advice: str = "") -> Iterator[None]:
    """Turns an OSError into one line: what failed, the system's reason, and any advice.

    A full or failing disk is never the input's fault, whatever `kind` is.
    """
    try:
        yield
    except OSError as error:
        kind = CannotJudge if error.errno in _MACHINES_FAULTS else kind
        raise kind(f"{what}: {error.strerror}" + (f"; {advice}" if advice else "")) from error


def writing_to(stream: str) -> AbstractContextManager[None]:
    """Reports a failed write to standard "output" or "error", such as a closed pipe."""
    return os_errors_as(CannotJudge, f"cannot write to standard {stream}")


def as_failure(error: BaseException) -> MkbenchError:
    """Gives any exception an exit code. One that nothing foresaw says nothing about a kernel.

    If it is a bug, its traceback goes to standard error.
    """
    if isinstance(error, MkbenchError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return CannotJudge("interrupted")
    if isinstance(error, MemoryError):
        return CannotJudge("the machine is out of memory")
    if isinstance(error, ImportError):
        return CannotJudge(f"a dependency is missing or broken: {error}")
    if isinstance(error, OSError):
        return CannotJudge(str(error))
    with suppress(OSError):
        traceback.print_exception(error, file=sys.stderr)
    return CannotJudge(f"a bug in mkbench: {type(error).__name__}: {error}")


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Says that a name is unknown, and what was probably meant."""
    by_lower = {each.lower(): each for each in valid}
    complaint = f"unknown {kind} {name[:60]!r}"
    if not by_lower:
        return f"{complaint}; there are none"
    nearest = difflib.get_close_matches(name[:60].lower(), by_lower, n=1, cutoff=0.4)
    hint = f"; did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    return f"{complaint}{hint} (valid: {', '.join(by_lower.values())})"
