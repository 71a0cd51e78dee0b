"""The lock that lets one measuring command at a time use a GPU.

It is the kernel's lock on an open file, so it is free again however its holder ends.
"""

import os
import pwd
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from mkbench.errors import CannotJudge, os_errors_as
from mkbench.files import replace_file
from mkbench.pins.pin import without_secrets

_FOLDER = "/tmp/mkbench-locks"  # not TMPDIR, which differs between users and between batch jobs
_NOTE_BYTES = 400


class GpuLock(ExitStack):
    """It is taken once the card is known, and held until the `with` block ends."""

    def __init__(self, wait_s: float, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._wait_s, self._warn = wait_s, warn
        self._held: set[str] = set()

    def take(self, card: str) -> None:
        if card in self._held:
            return
        folder = Path(os.environ.get("MKBENCH_LOCKS") or _FOLDER)
        note = folder / f"{card}.holder"
        with os_errors_as(CannotJudge, f"cannot lock {card} in {folder}", "set MKBENCH_LOCKS"):
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o777)  # every user of the card must be able to lock, and leave a note
            lock = FileLock(folder / f"{card}.lock", mode=0o666)
            self._acquire(lock, card, note)
        self.callback(lock.release)
        self._held.add(card)
        with suppress(OSError):  # the note is a courtesy; the lock does not depend on it
            replace_file(note, _this_process().encode(errors="replace"))
            note.chmod(0o644)

    def _acquire(self, lock: FileLock, card: str, note: Path) -> None:
        with suppress(Timeout):
            lock.acquire(timeout=min(self._wait_s, 0.2))
            return
        if self._wait_s:
            self._warn(f"Waiting up to {self._wait_s:g} s for {card}, held by {_holder(note)}")
        try:
            lock.acquire(timeout=self._wait_s)
        except Timeout:
            waited = f"after {self._wait_s:g} s (see --wait)"
            self._wait_s = 0  # a command waits once, however many runs it has
            raise CannotJudge(f"{waited}, {card} is still held by {_holder(note)}") from None


def _this_process() -> str:
    user = str(os.getuid())
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    command = without_secrets(shlex.join(["mkbench", *sys.argv[1:]]))
    since = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return f"process {os.getpid()} of {user} since {since}: {command}"


def _holder(note: Path) -> str:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # any user may have put it there
    with suppress(OSError), os.fdopen(os.open(note, flags), "rb") as file:
        return (file.read(_NOTE_BYTES) or b"").decode(errors="replace")
    return "another process"
