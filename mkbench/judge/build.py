"""Judges a build, which passes if everything compiles with no spill and no stack frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mkbench.judge.served import grouped
from mkbench.judge.verdict import FAIL, NOT_JUDGED, PASS, Verdict, count, first_of
from mkbench.spec.steps import Value
from mkbench.spec.sweep import Shape, Variant, shape_text


@dataclass(frozen=True)
class Built:
    """One variant on one shape, planned and compiled for one architecture."""

    arch: str
    shape: Shape
    lane: str
    knobs: dict[str, Value]
    status: str
    detail: str | None = None
    launches: list[dict[str, Any]] = field(default_factory=list)
    unbuildable: bool = False  # the error is in the lane's steps or in its source

    @property
    def label(self) -> str:
        return f"{Variant(self.lane, self.knobs)} at {shape_text(self.shape)}"


def judge_build(built: Sequence[Built]) -> Verdict:
    if faults := list(_faults(built)):
        return Verdict(FAIL, first_of(faults))
    archs = grouped(built, lambda each: each.arch)
    for arch, own in archs.items():
        refused = [each for each in own if each.status == "unsupported"]
        if refused and not any("cubin" in launch for each in own for launch in each.launches):
            why = f"{refused[0].label}: {refused[0].detail}"
            return Verdict(NOT_JUDGED, f"nothing was compiled for {arch}: {why}")
    cubins = {launch["cubin"] for each in built for launch in each.launches if "cubin" in launch}
    compiled = f"{count(len(cubins), 'kernel')} compiled for {', '.join(archs)}"
    return Verdict(PASS, f"{compiled}, with no spill and no stack frame; none was run")


def _faults(built: Sequence[Built]) -> Iterator[str]:
    for each in built:
        where = f"{each.label} for {each.arch}"
        if each.status not in ("ok", "unsupported"):
            yield f"{where}: {each.detail}"
        for launch in each.launches:
            kernel = launch.get("kernel", "").partition("<")[0]
            if launch.get("spills"):
                yield f"{where}: {kernel} spills {launch['spills']} bytes"
            elif launch.get("stack"):
                yield f"{where}: {kernel} has a stack frame of {launch['stack']} bytes"
