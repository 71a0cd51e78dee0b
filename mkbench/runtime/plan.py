"""Asks a lane for its steps, and refuses an answer that is no plan. This needs no GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from mkbench.runtime import raw_addresses
from mkbench.runtime.casting import members_of
from mkbench.runtime.cubin import CompileJob
from mkbench.runtime.extension import ExtensionJob
from mkbench.spec.buffers import InOut, Out, Scratch, Stamps
from mkbench.spec.family import Lane, Named, call_with
from mkbench.spec.gpu import Gpu
from mkbench.spec.outline import AUTO
from mkbench.spec.pointers import Struct, TensorMap, parts_of
from mkbench.spec.steps import Call, Extension, HostCall, Launch, Step, Unsupported, dimensions
from mkbench.spec.sweep import Variant


class BadLane(Exception):
    """What the lane returned is no plan."""


class KnobIgnored(Exception):
    """The lane planned with another value of a knob than the one that was asked for."""


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    folder: Path
    gpu: Gpu
    variant: Variant
    lineinfo: bool = False  # so that a sanitizer or a profiler can name source lines

    @property
    def needs_gpu(self) -> bool:
        return any(not isinstance(step, Call) or step.needs_gpu for step in self.steps)

    @property
    def runs_host_code(self) -> bool:
        return not all(isinstance(step, Launch) for step in self.steps)

    @cached_property
    def args(self) -> list[Any]:
        """Lists every argument and symbol's value, and all that they hold."""
        return [*parts_of([(step.args, getattr(step, "symbols", ())) for step in self.steps])]

    @property
    def returned(self) -> list[Out]:
        return [out for step in self.steps if isinstance(step, Call) for out in step.returned]

    @cached_property
    def tensors(self) -> list[Tensor]:
        """Lists the tensors that it reads, those that it also writes among them."""
        given = (arg.tensor if isinstance(arg, InOut) else arg for arg in self.args)
        return list({id(each): each for each in given if isinstance(each, Tensor)}.values())

    @property
    def in_place(self) -> list[InOut]:
        return [*dict.fromkeys(arg for arg in self.args if isinstance(arg, InOut))]

    @cached_property
    def jobs(self) -> dict[Launch | HostCall, CompileJob]:
        return {step: self._job(step) for step in self.steps if not isinstance(step, Call)}

    @property
    def extensions(self) -> dict[Call, ExtensionJob]:
        calls = ((step, step.function) for step in self.steps if isinstance(step, Call))
        return {call: self._built(each) for call, each in calls if isinstance(each, Extension)}

    def _job(self, step: Launch | HostCall) -> CompileJob:
        name, symbols = (
            (step.kernel, step.symbols) if isinstance(step, Launch) else (step.function, {})
        )
        job = CompileJob.of(
            self.folder / step.source, name, self.gpu.target, step.defines, self.lineinfo
        )
        includes, defines, options = self._sorted_options(step)
        given: list[tuple[int | str, Any]] = [*enumerate(step.args), *symbols.items()]
        members = dict.fromkeys(each for root, value in given for each in members_of(root, value))
        job = replace(job, includes=includes, defines=job.defines + defines, options=options)
        return replace(job, members=tuple(members), on_host=isinstance(step, HostCall))

    def _built(self, extension: Extension) -> ExtensionJob:
        sources = tuple(self.folder / each for each in extension.sources)
        return ExtensionJob(
            sources, extension.function, self.gpu.target, *self._sorted_options(extension)
        )

    def _sorted_options(
        self, step: Launch | HostCall | Extension
    ) -> tuple[tuple[Path, ...], tuple[str, ...], tuple[str, ...]]:
        """Gives a step's folders of headers, the macros among its options, and the rest."""
        folders = (*step.includes, *(each[2:] for each in step.options if each.startswith("-I")))
        return (
            tuple(self.folder / each for each in folders),
            tuple(each for each in step.options if each.startswith("-D")),
            tuple(each for each in step.options if not each.startswith(("-D", "-I"))),
        )

    def stamped(self) -> "Plan":
        def switch_on(step: Step) -> Step:
            if isinstance(step, Launch) and stamps_of(step):
                return replace(step, defines={**step.defines, "MKBENCH_STAMPS": 1})
            return step

        return replace(self, steps=tuple(map(switch_on, self.steps)))


def stamps_of(launch: Step) -> Stamps | None:
    return next((arg for arg in launch.args if isinstance(arg, Stamps)), None)


def make_plan(lane: Lane, inputs: Named, variant: Variant, folder: Path, gpu: Gpu) -> Plan:
    steps = call_with(lane.steps, inputs, gpu, **variant.knobs)
    if not isinstance(steps, Sequence) or not all(isinstance(s, Step) for s in steps):
        raise BadLane(
            f"a lane returns a list of Launch, HostCall and Call steps, not {_kind_of(steps)}"
        )
    if not steps:
        raise BadLane("the lane has no launch: its list of steps is empty")
    plan = Plan(tuple(steps), folder, gpu, variant)
    if not plan.returned and not any(isinstance(arg, Out | InOut) for arg in plan.args):
        raise BadLane("no step of the lane has an Out or an InOut among its args, or returns one")
    buffers: dict[str, Out | InOut | Scratch] = {}
    for arg in plan.args:
        if isinstance(arg, Out | InOut | Scratch) and buffers.setdefault(arg.name, arg) != arg:
            raise BadLane(f"two different buffers are named {arg.name!r}")
    names: dict[int, str] = {}
    for arg in plan.in_place:
        if (first := names.setdefault(id(arg.tensor), arg.name)) != arg.name:
            raise BadLane(f"one tensor is both InOut {first!r} and InOut {arg.name!r}")
    for out in plan.returned:
        if out.name in buffers:
            raise BadLane(f"{out.name!r} is returned, so no other step or argument may have it")
        buffers[out.name] = out
    for step in steps:
        for knob, used in step.knobs.items():
            if (asked := variant.knobs.get(knob, AUTO)) not in (AUTO, used):
                planned = f"the lane planned {knob}={used}"
                raise KnobIgnored(f"{knob}={asked} was asked for, and {planned}")
        if isinstance(step, Launch):
            _require_features(step, gpu)
        _require_usable_args(step, inputs, plan.tensors)
    return plan


def _require_usable_args(step: Step, inputs: Named, tensors: list[Tensor]) -> None:
    given = [each for each in inputs.values() if isinstance(each, Tensor)]
    own = {*map(id, given)}  # whose contents are the family's data, whatever they look like
    places = {f"argument {number}": arg for number, arg in enumerate(step.args, 1)}
    places |= {f"symbol `{name}`": each for name, each in getattr(step, "symbols", {}).items()}
    for place, arg in places.items():
        made = [each for each in parts_of(arg) if id(each) not in own]
        if raw_addresses.holds_an_address(made, [*given, *tensors]):
            raw = f"{place} of {name_of(step)} holds an address as a number, such as data_ptr()"
            raise BadLane(f"{raw}, {raw_addresses.ADVICE}")
        if isinstance(step, Call) and any(isinstance(each, Struct | TensorMap) for each in made):
            advice = "pass the tensors, and put them together in the function"
            raise BadLane(f"{place} of a Call cannot be a Struct or a TensorMap; {advice}")


def name_of(step: Step) -> str:
    if isinstance(step, Call):
        function = step.function
        return (
            function.function
            if isinstance(function, Extension)
            else getattr(function, "__name__", "call")
        )
    return step.kernel if isinstance(step, Launch) else step.function


def _require_features(launch: Launch, gpu: Gpu) -> None:
    used = {"clusters": dimensions(launch.cluster) != (1, 1, 1), "PDL": launch.pdl}
    if not gpu.has_pdl and (features := " and ".join(name for name in used if used[name])):
        raise Unsupported(
            f"{launch.kernel.partition('<')[0]} is launched with {features}, for which a GPU must "
            f"be sm_90 or later, and this is {gpu.arch}"
        )


def _kind_of(steps: object) -> str:
    if isinstance(steps, list | tuple):
        stranger = next(each for each in steps if not isinstance(each, Step))
        return f"one that holds {type(stranger).__name__}"
    return "None" if steps is None else f"a {type(steps).__name__}"
