"""A clock for `--device cpu` on which only a family's `time.sleep` takes any time.

With it a lane that sleeps 2 ms is measured at 2001 us however busy the machine is, and no test
waits for it. Threads sleep side by side.
"""

import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

TICK_NS = 1000  # between two readings, since a sample must be positive


class _Clock:
    def __init__(self):
        self._read_ns = 0
        self._slept_ns = Counter()  # by each thread since that reading

    def read_ns(self):
        self._read_ns += max(self._slept_ns.values(), default=0) + TICK_NS
        self._slept_ns.clear()
        return self._read_ns

    def sleep(self, seconds):
        self._slept_ns[threading.get_ident()] += round(seconds * 1e9)

    def perf_counter(self):
        return (self._read_ns + self._slept_ns[threading.get_ident()]) / 1e9


def _for_families(virtual, real):
    def call(*args):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return (virtual if caller.startswith("mkbench_family_") else real)(*args)

    return call


@contextmanager
def virtual_clock():
    from mkbench.device import cpu

    clock = _Clock()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "time", SimpleNamespace(perf_counter_ns=clock.read_ns))
        for name in ("sleep", "perf_counter"):
            patch.setattr(time, name, _for_families(getattr(clock, name), getattr(time, name)))
        yield
