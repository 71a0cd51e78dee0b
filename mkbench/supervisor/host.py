"""A worker with a family loaded, which is replaced whenever it is lost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mkbench.engine.bench import Bench, Machine
from mkbench.engine.job import Tell
from mkbench.errors import BadInput
from mkbench.spec.outline import Outline
from mkbench.spec.rival import racing
from mkbench.spec.sweep import Sweep, shape_text
from mkbench.spec.target import make_sweep
from mkbench.supervisor import client
from mkbench.supervisor.client import Args, Deadlines, Result, WorkerLost
from mkbench.supervisor.source import Source


class Host:
    """Leaving the `with` block, however that happens, kills the worker."""

    def __init__(
        self, source: Source, deadlines: Deadlines | None = None, wrapper: Sequence[str] = ()
    ) -> None:
        self.source, self.deadlines = source, deadlines or Deadlines()
        self._start = partial(client.Worker, self.deadlines, wrapper)
        self._worker = self._start()
        self._device: str | None = None
        self.outline: Outline

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Kills the worker. The next call starts another."""
        self._worker.stop()

    def close(self) -> None:
        self._worker.close()

    def read_sweep(self) -> Sweep:
        """Loads the family in the worker, and reads the sweep against it."""
        source, call = self.source, self._worker.call
        try:
            self.outline = call(Bench.load, source.target.folder)
            sweep = make_sweep(source.target, self.outline, lambda some: call(Bench.validate, some))
            if source.rival:
                self.outline = call(Bench.add_rival, source.rival, source.git["against"])
                sweep = racing(sweep, source.target, self.outline, source.git["against"])
        except WorkerLost as lost:
            raise BadInput(f"{source.target.folder} cannot be loaded: {lost.detail}") from lost
        return sweep

    def check_inputs(self, sweep: Sweep) -> dict[str, dict[str, Any]]:
        """Checks a sweep that the command line has narrowed, and describes its stored data."""
        if refused := self.call(Bench.validate, sweep.shapes):
            raise BadInput(f"--shape: {shape_text(sweep.shapes[refused[0]])}: {refused[1]}")
        return self.call(Bench.check_inputs, sweep)

    def open(self, device: str, timed_regimes: Sequence[str] = (), alone: bool = False) -> Machine:
        machine = self.call(Bench.open, device, timed_regimes, alone)
        self._device = device
        return machine

    def ready(self) -> None:
        if self._worker.stopped:
            self._worker = self._start()
            self.read_sweep()
            if self._device:
                self._worker.call(Bench.open, self._device)

    def call(
        self, function: Callable[[Bench, *Args], Result], *args: *Args, listen: Tell | None = None
    ) -> Result:
        self.ready()
        return self._worker.call(function, *args, listen=listen)
