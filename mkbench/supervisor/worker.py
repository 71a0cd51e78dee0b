"""The worker process's loop. It runs until the parent kills it, and dies with the parent."""

import ctypes
import gc
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from mkbench.engine.bench import Bench
from mkbench.engine.job import ContextLost, Message
from mkbench.errors import CannotJudge, MkbenchError
from mkbench.spec.packages import share_with_spawned_processes

OWN_ERROR = "mkbench's own code raised"
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Request:
    """Asks for `function(bench, *args)`. The function crosses the pipe by its name."""

    function: Callable[..., object]
    args: tuple[object, ...]


@dataclass(frozen=True)
class Reply:
    value: object


Answer = Message | Reply | ContextLost | MkbenchError


def serve(parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:  # it is gone already, or a wrapper stands between
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    pipe: Connection[Answer, Request | None] = Connection(os.dup(0))
    with Path(os.devnull).open() as nothing:  # is what a family gets as its standard input
        os.dup2(nothing.fileno(), 0)
    os.register_at_fork(after_in_child=pipe.close)  # or a family's fork would hide this one's end
    share_with_spawned_processes()
    gc.disable()  # torch's import makes many lasting objects, and each collection walks them all
    try:
        from mkbench.device import machine  # noqa: F401 (these two bring the large libraries)
        from mkbench.engine import trial  # noqa: F401
    except ImportError as error:
        pipe.send(CannotJudge(f"a dependency is missing or broken: {error}"))
        return
    gc.freeze()
    gc.enable()
    bench = Bench(pipe.send)
    while True:
        try:
            request = pipe.recv()
        except EOFError:
            return
        if request is None:
            os._exit(0)
        try:
            pipe.send(Reply(request.function(bench, *request.args)))
        except MkbenchError as error:
            pipe.send(error)
        except ContextLost as error:
            pipe.send(error)
            os._exit(1)  # every destructor would report the same error again
        except Exception as error:  # outside any lane's step, so nothing says what state is left
            said = traceback.format_exception_only(error)[0].partition("\n")[0]
            last = traceback.extract_tb(error.__traceback__)[-1]
            pipe.send(ContextLost(f"{OWN_ERROR} {said} ({Path(last.filename).name}:{last.lineno})"))
            os._exit(1)


def _follow(parent: int) -> None:
    with suppress(OSError):
        while True:
            os.kill(parent, 0)
            time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)
