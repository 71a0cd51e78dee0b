"""The worker process's loop. It runs until the parent kills it, and dies with the parent."""

import ctypes
import os
import signal
from multiprocessing.connection import Connection

from mkbench.errors import CannotJudge, MkbenchError
from mkbench.run.messages import Faulted, Reply

_PR_SET_PDEATHSIG = 1


def serve(descriptor: int, parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    os.register_at_fork(after_in_child=pipe.close)  # or a family's fork would hide this one's end
    try:
        from mkbench.run.bench import Bench
        from mkbench.run.trial import ContextLost
    except ImportError as error:
        pipe.send(CannotJudge(f"a dependency is missing or broken: {error}"))
        return
    bench = Bench(pipe.send)
    while True:
        try:
            method, args = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(Reply(getattr(bench, method)(*args)))
        except MkbenchError as error:
            pipe.send(error)
        except ContextLost as error:
            pipe.send(Faulted(str(error)))
            os._exit(1)  # every destructor would report the same error again
