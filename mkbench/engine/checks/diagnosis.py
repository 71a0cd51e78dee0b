"""Names the cause of a wrong output, by launching again with one thing changed at a time.

The lane has failed already, so nothing here decides a verdict.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mkbench.device.buffers import Poison, poison
from mkbench.engine.checks.activations import finite_peak
from mkbench.engine.checks.tails import dropped_tail
from mkbench.engine.instance import Instance, Outputs, digest
from mkbench.engine.masks import count_true
from mkbench.runtime.program import Action
from mkbench.spec.checks import differing, other_bits
from mkbench.spec.family import Named

RACE_LAUNCHES = 10
F16_MAX = 65504.0
SHORT_BITS = range(5, 15)  # how many leading bits are right after sums in bf16 or f16
_SAMPLE = 16  # with fewer elements, cancellation alone can look like lost bits


def diagnose(instance: Instance, run: Action, got: Outputs, used: Poison) -> str | None:
    """Names the likely cause of `got`, the wrong outputs that `run` gave on the poison `used`."""
    suspect = _Suspect(instance, run, got, used)
    experiments = (
        *(suspect.stale_scratch, suspect.race, suspect.shared_memory, suspect.old_outputs),
        *(suspect.padding, suspect.overflow, suspect.not_a_number, suspect.tail, suspect.rounding),
    )
    return next(filter(None, (experiment() for experiment in experiments)), None)


def precision_warning(got: Outputs, want: Named) -> str | None:
    """Warns of 16-bit sums in outputs that passed, which a loose tolerance would hide."""
    wide = {
        k: each for k, each in got.items() if each.element_size() > 2 and each.numel() >= _SAMPLE
    }
    for name, bits in _short_outputs(wide, want):
        likely = f"as after 16-bit sums{_or_tf32(got[name])}"
        return f"its check passes {name!r} with only {bits} bits right, {likely}"
    return None


@dataclass(frozen=True)
class _Suspect:
    instance: Instance
    run: Action
    got: Outputs
    used: Poison

    def stale_scratch(self) -> str | None:
        scratch = self.instance.scratch
        left = {name: each.data.clone() for name, each in scratch.items() if each.data.any()}

        def right_after_zeroing(*names: str) -> bool:
            for name, contents in left.items():
                scratch[name].data.copy_(contents * (name not in names))
            return self._is_right(self._again())

        if not left or not all(right_after_zeroing(*left) for _ in range(3)):
            return None
        if right_after_zeroing() and self._is_right(self._again()):
            return None
        culprit = next((name for name in left if right_after_zeroing(name)), next(iter(left)))
        evidence = "the launch is right only if it is zeroed first"
        return f"scratch {culprit!r} is not re-armed: {evidence}"

    def race(self) -> str | None:
        if not self.instance.lane.deterministic:
            right = sum(self._is_right(self._again()) for _ in range(RACE_LAUNCHES))
            return f"a race: {right} of {RACE_LAUNCHES} more launches were right" if right else None
        hashes = {digest(self.got), *(digest(self._again()) for _ in range(RACE_LAUNCHES - 1))}
        alike = f"{RACE_LAUNCHES} launches on the same inputs"
        if len(hashes) == 1:
            return None
        return f"a race: {alike} gave {len(hashes)} hashes{self._or_else()}"

    def _or_else(self) -> str:
        """Names what looks like a race in a lane that runs host code."""
        plan = self.instance.plan
        if plan.returned:
            return ", unless it leaves some of what it allocates unwritten"
        on_gpu = self.instance.device.kind == "cuda"
        return ", as when its work is on another stream" * (plan.runs_host_code and on_gpu)

    def shared_memory(self) -> str | None:
        if any(self._moved(self.instance.launch(self.run, self.used, kind)) for kind in Poison):
            return "it reads uninitialised shared memory, or lacks a barrier before the read"
        return None

    def old_outputs(self) -> str | None:
        results = {kind: self.instance.launch(self.run, kind, self.used) for kind in Poison}
        for name, buffer in self.instance.outs.items():
            untouched = torch.ones_like(self.got[name], dtype=torch.bool)
            for kind, outputs in results.items():
                poison(buffer, kind)
                untouched &= ~other_bits(outputs[name], buffer.tensor())
            if untouched.any():
                count, first = count_true(untouched), untouched.nonzero()[0].tolist()
                share = f"{count} of {untouched.numel()} elements of {name!r}"
                return f"it leaves {share} unwritten, from {first} on"
        if any(map(self._moved, results.values())):
            return "it reads its output before writing it; a lane that accumulates must clear it"
        return None

    def padding(self) -> str | None:
        for buffer in self.instance.inputs.values():
            buffer.fill_guards(0)
            if self._moved(self._again()):
                name = self.instance.memory.case.name_of(buffer.source)
                return f"it reads padding beyond {name}, where NaN times zero is NaN"
        return None

    def overflow(self) -> str | None:
        if not (spoilt := self.not_a_number()):
            return None
        for name, tensor in self.instance.case.tensors.items():
            if tensor.is_floating_point() and (peak := finite_peak(tensor)) > F16_MAX:
                beyond = f"input {name!r} reaches {peak:.6g}, beyond f16's {F16_MAX:g}"
                return f"overflow, as in f16 staging: {beyond}, and {spoilt}"
        return None

    def tail(self) -> str | None:
        return dropped_tail(self.instance, self.got)

    def not_a_number(self) -> str | None:
        want = self.instance.case.want(self.instance.lane)
        for name, wide in ((k, v.double()) for k, v in self.got.items() if v.is_floating_point()):
            wanted = _wanted(want, name, wide)
            for word, found in (("NaN", torch.isnan), ("infinity", torch.isinf)):
                if count := count_true(found(wide) & (wanted is None or ~found(wanted))):
                    return f"{name!r} has {word} in {count} of {wide.numel()} elements"
        return None

    def rounding(self) -> str | None:
        for name, bits in _short_outputs(self.got, self.instance.case.want(self.instance.lane)):
            likely = (
                f"as after partial sums in 16 bits{_or_tf32(self.got[name])}, or an approximation"
            )
            return f"only {bits} bits of {name!r} are right, {likely}"
        return None

    def _again(self) -> Outputs:
        return self.instance.launch(self.run, self.used)

    def _is_right(self, outputs: Outputs) -> bool:
        return self.instance.case.fault(self.instance.lane, outputs) is None

    def _moved(self, outputs: Outputs) -> bool:
        if self.instance.lane.deterministic:
            return bool(differing(self.got, outputs))
        return self._is_right(outputs)


def _or_tf32(output: Tensor) -> str:
    return " or products in TF32" if output.dtype == torch.float32 else ""


def _short_outputs(got: Outputs, want: Named) -> Iterator[tuple[str, int]]:
    """Yields each output in which most elements are off by more than their type rounds."""
    for name, tensor in got.items():
        wanted = _wanted(want, name, tensor)
        if wanted is None or not tensor.is_floating_point() or not (peak := finite_peak(wanted)):
            continue
        errors = (tensor.double() - wanted).abs().nan_to_num(0, 0) / peak
        widespread = (errors > 2.0**-SHORT_BITS.stop / 16).double().mean() > 0.5
        if not widespread:
            continue
        bits = int(-math.log2(errors.max()))
        if bits in SHORT_BITS and 2.0**-bits > torch.finfo(tensor.dtype).eps:
            yield name, bits


def _wanted(want: Named, name: str, like: Tensor) -> Tensor | None:
    wanted = want.get(name)
    if isinstance(wanted, Tensor) and wanted.shape == like.shape and not wanted.is_complex():
        return wanted.detach().double()
    return None
