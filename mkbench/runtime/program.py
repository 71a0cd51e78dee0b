"""Compiles a plan, and binds its steps to memory. Each kind of step is given its meaning here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mkbench.runtime import host_library
from mkbench.runtime.binding import Action, Arguments, Binder, Launcher, PlaceOf, Upload, in_order
from mkbench.runtime.casting import Packed, cast_arguments, cast_symbol
from mkbench.runtime.compiler import Compiler
from mkbench.runtime.cubin import CompileJob, Cubin
from mkbench.runtime.declarations import parameter_names
from mkbench.runtime.extension import sources_hash
from mkbench.runtime.headers import scan
from mkbench.runtime.nested import map_args
from mkbench.runtime.plan import Plan, name_of
from mkbench.spec.gpu import Gpu
from mkbench.spec.steps import Call, Extension, HostCall, Launch, Step, dimensions

__all__ = ["Action", "Bound", "Launcher", "Program"]

MAX_THREADS = 1024


@dataclass(frozen=True)
class Bound:
    """A plan's steps on given memory."""

    steps: dict[Step, Callable[[int], Action]]  # each makes its action for one copy of the buffers
    set_up: Action  # fills the symbols that are the same for every launch; other plans share them


class Program:
    """A plan whose kernels are compiled, and whose numbers are cast to their parameters' types."""

    def __init__(self, plan: Plan, compiler: Compiler) -> None:
        self.plan, self._compiler = plan, compiler
        self.cubins: dict[Step, Cubin] = {}
        self.values: dict[Step, list[Packed]] = {}
        self.symbols: dict[Step, dict[str, Any]] = {}  # by their mangled names
        for step, job in plan.jobs.items():
            self.cubins[step] = cubin = compiler.cubin(job)
            members = dict(zip(job.members, cubin.members, strict=True))
            names = partial(_parameter_names, job, len(cubin.parameters))
            self.values[step] = cast_arguments(
                job.kernel, cubin.parameters, step.args, members, names
            )
            if isinstance(step, Launch):
                _require_fit(step, cubin, plan.gpu)
                values = (cast_symbol(name, each, members) for name, each in step.symbols.items())
                self.symbols[step] = dict(zip(cubin.symbols, values, strict=True))

    def bind(
        self,
        place_of: PlaceOf,
        on: Launcher,
        upload: Upload | None = None,
        first_has_pdl: bool = True,
    ) -> Bound:
        setters = Counter((self.cubins[s], name) for s, own in self.symbols.items() for name in own)
        steps: dict[Step, Callable[[int], Action]] = {}
        steady: list[Action] = []
        for step in self.plan.steps:
            binder = Binder(step, place_of, on, upload)
            if isinstance(step, Call):
                steps[step] = partial(_call, self._function(step), step, binder)
                continue
            cubin, changing = self.cubins[step], {}
            for name, value in self.symbols.get(step, {}).items():
                if setters[cubin, name] > 1 or binder.changes(value):
                    changing[name] = value
                else:
                    steady.append(binder.steady_filler(cubin, name, value))
            arguments = binder.arguments(self.values[step])
            launched = step
            if not (first_has_pdl or steps) and isinstance(step, Launch) and step.pdl:
                launched = replace(step, pdl=False)
            steps[step] = partial(_launch, launched, cubin, arguments, changing, binder)
        return Bound(steps, in_order(steady))

    def describe(self, on: Launcher | None = None) -> list[dict[str, Any]]:
        """Gives each step's geometry, knobs and resources as plain data."""
        return [self._described(step, on) | _options(step) for step in self.plan.steps]

    def _function(self, call: Call) -> Callable[..., object]:
        if isinstance(call.function, Extension):
            return self._compiler.function(self.plan.extensions[call])
        return call.function

    def _described(self, step: Step, on: Launcher | None) -> dict[str, Any]:
        if isinstance(step, Launch):
            return _describe_launch(step, self.cubins[step], on)
        described = {"call": name_of(step), "knobs": dict(step.knobs)}
        if isinstance(step, HostCall):
            library = self.cubins[step]
            return described | {"cubin": library.sha256[:16], "compiler": library.compiler}
        job = self.plan.extensions.get(step)
        return described | ({"sources": sources_hash(job)} if job else {})


def _call(function: Callable[..., object], call: Call, binder: Binder, copy: int) -> Action:
    return partial(function, *map_args(partial(binder.for_python, copy), call.args))


def _launch(
    step: Launch | HostCall,
    cubin: Cubin,
    fill: Arguments,
    symbols: dict[str, Any],
    binder: Binder,
    copy: int,
) -> Action:
    tables: list[object] = []
    arguments = fill(copy, tables)
    if isinstance(step, HostCall):
        run: Action = host_library.caller(step.function, cubin, arguments)
    else:
        run = binder.on.launcher(step, cubin, arguments)
    if not (symbols or tables):
        return run
    fillers = [binder.filler(cubin, name, value, copy) for name, value in symbols.items()]
    return in_order([*fillers, run], keeping=tables)


def _parameter_names(job: CompileJob, count: int) -> list[str]:
    texts = scan(job.source, (job.source.parent, *job.includes)).texts.values()
    return parameter_names(job.kernel, count, (each.decode(errors="replace") for each in texts))


def _options(step: Step) -> dict[str, Any]:
    options = getattr(step.function if isinstance(step, Call) else step, "options", ())
    built = not isinstance(step, Call) or isinstance(step.function, Extension)
    return {"options": [*options]} if built and options else {}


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
