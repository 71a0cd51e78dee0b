"""Finds the lanes that no CUDA graph can capture, and checks that they keep their stream's order.

Such a lane launches on the default stream, synchronises or allocates. None of that is wrong.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import TYPE_CHECKING

from mkbench.device.base import CaptureFailed
from mkbench.engine.case import Wrong
from mkbench.engine.instance import Instance, Outputs
from mkbench.engine.trial import Stage, Trial
from mkbench.runtime.plan import Plan, name_of
from mkbench.spec.pointers import Stream, parts_of
from mkbench.spec.steps import HostCall, Launch

if TYPE_CHECKING:
    from mkbench.device.cuda import CudaDevice

CAPTURING = "capturing it in a CUDA graph"
HOLDS_NS = (2_000_000, 2_000_000, 20_000_000)  # in which the host queues what follows
# By the driver's or torch's words for the error.
_CAUSES = {
    "legacy stream": "it uses the default stream",
    "not permitted when stream is capturing": "it waits for the GPU or allocates",
    "between CPU and CUDA": "it copies between the host and the GPU",
    "previous error during capture": "it uses the default stream, waits for the GPU or allocates",
}


def known_to_be_eager(plan: Plan) -> str | None:
    """Says why no capture need be tried, since a launcher may exit when one fails."""
    for step in (each for each in plan.steps if not isinstance(each, Launch)):
        if not step.capturable:
            return "its step says so"
        given = any(isinstance(each, Stream) for each in parts_of(step.args))
        if isinstance(step, HostCall) and not given:
            return f"{name_of(step)} is given no Stream(), so it uses the default stream"
    return None


def why_eager(stage: Stage, trial: Trial, instance: Instance) -> str | None:
    """Says why no graph can capture a lane that has been launched once, if that is so."""
    if known := known_to_be_eager(instance.plan):
        return known
    failures: list[CaptureFailed] = []

    def capture() -> None:
        instance.reset()
        try:
            stage.device.batch([instance.action()])
        except CaptureFailed as failed:
            # Without its traceback, which would keep the lane's buffers until a collection.
            failures.append(CaptureFailed(str(failed), escaped=failed.escaped))

    if lost := stage.experiment(trial, CAPTURING, capture):
        return f"when that was tried, {lost}; with capturable=False it is not tried"
    for failed in failures:
        if failed.escaped:
            raise failed
        return next((why for words, why in _CAUSES.items() if words in str(failed)), str(failed))
    return None


def check_order(cuda: "CudaDevice", instance: Instance, right: Outputs) -> None:
    """Raises Wrong unless its work follows what its stream held before, and precedes the rest.

    The outputs are read on each stream that a lane may take for its own. A read on the other one
    must first wait for that stream, as the escaped work must, and may so come after it.
    """
    run, case, lane = instance.action(), instance.case, instance.lane
    streams: list[Callable[[], AbstractContextManager[object]]] = [nullcontext, cuda.default_stream]
    for hold_ns, reading_stream in product(HOLDS_NS, streams):
        for buffer in instance.inputs.values():
            buffer.data.zero_()
        cuda.synchronize()
        cuda.hold_stream(hold_ns)
        instance.restore_inputs()
        instance.poison()
        run()
        with reading_stream():
            at_once = {name: each.clone() for name, each in instance.outputs_in_place().items()}
        cuda.synchronize()
        if fault := case.fault_after(lane, instance.outputs(), right):
            cause = "its work escapes to another stream, which does not wait for its inputs"
            raise Wrong(f"{cause}; behind a long launch, {fault}")
        if fault := case.fault_after(lane, {k: v.to(case.home) for k, v in at_once.items()}, right):
            cause = "its work escapes to another stream, which it never joins again"
            raise Wrong(f"{cause}; as the next launch on its stream finds it, {fault}")
