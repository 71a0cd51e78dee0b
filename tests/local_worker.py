"""Stands in for the worker process, so that a command runs in the test's own."""

import pickle
import sys
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

import pytest

from mkbench.engine.bench import Bench
from mkbench.engine.code_hash import Dependencies
from mkbench.engine.job import ContextLost, Working
from mkbench.supervisor import client

_RealWorker, _note_imports = client.Worker, Dependencies.note_imports
_PATH = sys.path[:]  # before any family has added its folder
_ROOT = Path(__file__).resolve().parents[1]
_LIBRARIES = tuple(f"{each}/" for each in _PATH if not _ROOT.is_relative_to(Path(each).resolve()))
_OURS = ("mkbench", "kernels", "tests", "__main__")


def _sent(value):
    return pickle.loads(pickle.dumps(value))


def family_modules():
    """Name the modules that came from a family's folder, and not from a library or the project."""

    def is_a_familys(name):
        if name.startswith("mkbench_family_"):
            return True
        top = getattr(sys.modules.get(name.partition(".")[0]), "__dict__", {})
        if top.get("__name__") in _OURS or not (spec := top.get("__spec__")):
            return False
        place = spec.origin or str(getattr(spec.submodule_search_locations, "_path", [""])[0])
        return place.startswith("/") and not place.startswith(_LIBRARIES) and ".so" not in place

    return [*filter(is_a_familys, [*sys.modules])]


def _forget_families():
    return {name: sys.modules.pop(name) for name in family_modules()}


def _note_only_the_familys(dependencies):
    """Keep the tests' own imports, which grow from run to run, out of a record's code hashes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "modules", {name: sys.modules[name] for name in family_modules()})
        _note_imports(dependencies)


@contextmanager
def _as_in_a_new_process():
    """Hide the families and data files that were loaded before, and forget those loaded within."""
    from mkbench.engine import own_data
    from mkbench.formats.gguf_file import read_header

    for cached in (own_data._stored, own_data._values, read_header):
        cached.cache_clear()
    earlier = _forget_families()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dependencies, "note_imports", _note_only_the_familys)
        patch.setattr(sys, "addaudithook", lambda hook: None)  # one could never be removed
        patch.setattr(sys, "dont_write_bytecode", True)  # which misses an edit within one second
        patch.setattr(sys, "path", _PATH[:])
        patch.setattr(sys, "path_importer_cache", dict(sys.path_importer_cache))
        try:
            yield
        finally:
            _forget_families()
            sys.modules.update(earlier)


class LocalWorker:
    """It has no deadlines, and cannot outlive a crash or a sticky CUDA error."""

    def __init__(self):
        self._undo = ExitStack()
        self._undo.enter_context(_as_in_a_new_process())
        self._bench, self.stopped = Bench(self._tell), False

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self._bench, self.stopped = None, True
        self._undo.close()

    close = stop

    def call(self, function, *args, listen=None):
        self._step, self._listen = Working("starting", patient=True), listen
        function, args = _sent((function, args))
        try:
            with redirect_stdout(sys.stderr):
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
        yield
