"""Plans and compiles one shape's variants, and launches nothing."""

from collections.abc import Sequence
from dataclasses import replace

from mkbench.engine.bench import Bench
from mkbench.errors import BadInput
from mkbench.judge.build import Built
from mkbench.spec.gpu import DEFAULT_ARCH, NOMINAL
from mkbench.spec.sweep import Shape, Sweep


def build(bench: Bench, sweep: Sweep, shape: Shape, archs: Sequence[str]) -> list[Built]:
    """Builds for the usual card of each architecture, or with none for the device that is open."""
    from mkbench.engine.build import build_shape
    from mkbench.runtime.nvrtc import supported_archs

    stage, known = bench.stage(sweep, shape), supported_archs()
    gpus = [NOMINAL.get(arch) or replace(NOMINAL[DEFAULT_ARCH], arch=arch) for arch in archs]
    if strangers := [gpu.arch for gpu in gpus if gpu.capability not in known]:
        names = ", ".join(f"sm_{each}" for each in known)
        raise BadInput(f"--arch: this NVRTC does not know {strangers[0]}; it knows {names}")
    return build_shape(stage, gpus or [stage.device.gpu])
