"""Compiles a plan, and binds its steps to memory. Each kind of step is given its meaning here."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from torch import Tensor

from mkbench.runtime.compiler import Compiler
from mkbench.runtime.cubin import Cubin
from mkbench.runtime.plan import Plan, map_args
from mkbench.runtime.signature import cast_arguments
from mkbench.spec.gpu import Gpu
from mkbench.spec.steps import Call, Launch, Step, dimensions

MAX_THREADS = 1024
_NULL = bytes(8)

Action = Callable[[], object]  # queues work on a stream; a Call's gives what its function returns


class Place(Protocol):
    """The memory of one buffer, of which there may be several copies."""

    def address(self, copy: int = 0) -> int: ...

    def tensor(self, copy: int = 0) -> Tensor: ...


class Launcher(Protocol):
    def launcher(self, launch: Launch, cubin: Cubin, arguments: Sequence[bytes]) -> Action: ...

    def resident_blocks(self, launch: Launch, cubin: Cubin) -> int | None:
        """Returns how many of the launch's blocks the whole GPU holds at once."""


PlaceOf = Callable[[Any, Step], Place | None]  # gives None for an argument that has no memory


class Program:
    """A plan whose kernels are compiled, and whose numbers are cast to their parameters' types."""

    def __init__(self, plan: Plan, compiler: Compiler) -> None:
        self.plan = plan
        self._cubins: dict[Launch, Cubin] = {}
        self._values: dict[Launch, list[bytes | None]] = {}
        for launch, job in plan.jobs.items():
            self._cubins[launch] = cubin = compiler.cubin(job)
            _require_fit(launch, cubin, plan.gpu)
            self._values[launch] = cast_arguments(launch.kernel, cubin.parameters, launch.args)

    def bind(self, step: Step, place_of: PlaceOf, on: Launcher) -> Callable[[int], Action]:
        """Returns a function that makes the step's action for one copy of its buffers."""
        if isinstance(step, Call):
            return partial(_call, step, place_of)
        pairs = zip(step.args, self._values[step], strict=True)
        arguments = [value or place_of(arg, step) or _NULL for arg, value in pairs]

        def launch(copy: int) -> Action:
            packed = [
                each if isinstance(each, bytes) else struct.pack("<Q", each.address(copy))
                for each in arguments
            ]
            return on.launcher(step, self._cubins[step], packed)

        return launch

    def describe(self, on: Launcher | None = None) -> list[dict[str, Any]]:
        """Gives each step's geometry, knobs and resources as plain data."""
        return [
            _describe_launch(step, self._cubins[step], on)
            if isinstance(step, Launch)
            else {"call": getattr(step.function, "__name__", "call"), "knobs": dict(step.knobs)}
            for step in self.plan.steps
        ]


def _call(call: Call, place_of: PlaceOf, copy: int) -> Action:
    def bound(arg: Any) -> Any:
        place = place_of(arg, call)
        return place.tensor(copy) if place else arg

    return partial(call.function, *map_args(bound, call.args))


def _require_fit(launch: Launch, cubin: Cubin, gpu: Gpu) -> None:
    if launch.threads > MAX_THREADS:
        raise ValueError(f"a block has at most {MAX_THREADS} threads, not {launch.threads}")
    if (shared := launch.shared_bytes + cubin.static_shared_bytes) > gpu.shared_per_block:
        raise ValueError(f"a block may have {gpu.shared_per_block} shared bytes, not {shared}")


def _describe_launch(launch: Launch, cubin: Cubin, on: Launcher | None) -> dict[str, Any]:
    resident = on.resident_blocks(launch, cubin) if on else None
    return {
        "kernel": launch.kernel,
        "grid": dimensions(launch.grid),
        "block": dimensions(launch.block),
        "cluster": dimensions(launch.cluster),
        "shared_bytes": int(launch.shared_bytes) + cubin.static_shared_bytes,
        "pdl": bool(launch.pdl),
        "cooperative": bool(launch.cooperative),
        "knobs": dict(launch.knobs),
        "units": int(launch.units or launch.blocks),
        "slots": int(launch.slots) if launch.slots else resident,
        "cubin": cubin.sha256[:16],
        "compiler": cubin.compiler,
        "registers": cubin.registers,
        "spills": cubin.spill_bytes,
        "stack": cubin.stack_bytes,
    }
