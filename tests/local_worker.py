"""Stands in for the worker process, so that a command runs in the test's own."""

import pickle
import sys
from contextlib import contextmanager

import pytest

from mkbench.engine.bench import Bench
from mkbench.engine.job import Working
from mkbench.supervisor import client

_RealWorker = client.Worker


def _sent(value):
    return pickle.loads(pickle.dumps(value))


class LocalWorker:
    """It has no deadlines, and cannot outlive a crash or a sticky CUDA error."""

    def __init__(self):
        self._bench, self.stopped = Bench(self._tell), False

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self._bench, self.stopped = None, True

    close = stop

    def call(self, function, *args, listen=None):
        from mkbench.engine.trial import ContextLost

        self._step, self._listen = Working("starting", patient=True), listen
        function, args = _sent((function, args))
        try:
            return _sent(function(self._bench, *args))
        except ContextLost as error:
            self.stop()
            detail = f"{error}, while {self._step.doing}"
            raise client.WorkerLost("fault", detail, self._step) from None

    def _tell(self, message):
        if isinstance(message, Working):
            self._step = message
        if self._listen:
            self._listen(_sent(message))


@contextmanager
def local_workers():
    """A worker that must run under one of NVIDIA's tools is still a process of its own."""

    def start(deadlines=None, wrapper=()):
        return _RealWorker(deadlines, wrapper) if wrapper else LocalWorker()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "Worker", start)
        patch.setattr(sys, "addaudithook", lambda hook: None)  # one could never be removed
        patch.setattr(sys, "path", sys.path[:])
        patch.setattr(sys, "path_hooks", sys.path_hooks[:])
        yield
