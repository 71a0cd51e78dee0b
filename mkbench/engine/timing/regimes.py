"""Makes the work of each timing regime. docs/reference/measuring.md says what they stand for."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mkbench.device.base import Device, QueueError, Work, in_order
from mkbench.device.buffers import Buffer
from mkbench.engine.instance import Instance
from mkbench.engine.timing.rounds import medians_us
from mkbench.engine.timing.spares import provide_spares
from mkbench.runtime.program import Action
from mkbench.spec.sweep import EAGER

if TYPE_CHECKING:
    from mkbench.device.cuda import CudaDevice

ROTATION_L2_MULTIPLE = 4
ROTATION_MEMORY_SHARE = 1 / 16  # of the card, for copies of which a launch reads only a part
ONE_COPY_MEMORY_SHARE = 1 / 12  # a launch that reads so much pushes its own first bytes out of L2
MAX_COPIES = 512  # a replay reads each once, after a flush, so even tiny inputs stay cold
CHAIN_LAUNCHES = 64  # spreads a graph's own start-up, of a few microseconds, thinly enough
# The driver cannot queue a graph of many thousands of kernels behind the gate, and a lane that has
# many to a launch is slow.
LONGEST_CHAIN_US = 6400.0
CPU_CHAIN_LAUNCHES = 4
EMPTY_ROUNDS = 15
GRAPH_REGIMES, ROTATING_REGIMES = ("chain", "warm"), ("chain", EAGER)
ALTERNATING_L2_SHARE = 1 / 8  # a second copy of more would push other data out of L2
EVICTING_L2_SHARE = 1 / 6  # of the cold bytes of one launch


def copies_for(device: Device, cold_bytes: int, read_bytes: int, regime: str) -> int:
    """Counts the copies to rotate through. Only the bytes that a launch reads push others out."""
    if device.kind == "cpu" or not cold_bytes:
        return 1
    if regime not in ROTATING_REGIMES:
        return 2 if regime == "pair" else 1
    to_fill = ROTATION_L2_MULTIPLE * device.gpu.l2_bytes
    if read_bytes >= to_fill and cold_bytes > ONE_COPY_MEMORY_SHARE * device.memory_bytes():
        return 1
    room = max(to_fill, ROTATION_MEMORY_SHARE * device.memory_bytes())
    wanted = math.ceil(min(to_fill / (read_bytes or cold_bytes), room / cold_bytes))
    return max(2, min(wanted, MAX_COPIES))


def first_sample(device: Device, once: Work) -> tuple[Work, float]:
    """Times one launch, as a graph if its kernels are too many to queue singly. Gives that form."""
    try:
        return once, device.sample_us(once)
    except QueueError:
        graph = replace(once, run=device.batch([once.run]), gate_ns=Work.gate_ns)
        return graph, device.sample_us(graph)


def launches_for(device: Device, regime: str, copies: int, once: Work) -> int:
    if regime in ("single", "pair"):
        return 1 if regime == "single" else 2
    if device.kind == "cpu":
        return CPU_CHAIN_LAUNCHES
    once.reset()
    once.run()  # a first launch may load or compile
    _, once_us = first_sample(device, once)
    cycle = copies if regime in ROTATING_REGIMES else 1
    whole_cycles = math.ceil(CHAIN_LAUNCHES / cycle) * cycle
    return min(whole_cycles, max(2, math.ceil(LONGEST_CHAIN_US / once_us)))


def fit_to(instance: Instance, regime: str) -> int:
    """Readies an instance for a regime's samples, and returns the launches that each one has."""
    once = Work(instance.action(), 1, cold=False, reset=instance.reset, eager=regime == EAGER)
    launches = launches_for(instance.device, regime, instance.copies, once)
    launches += launches % 2 if instance.other else 0
    return provide_spares(instance, launches, 1 if regime == "warm" else instance.copies)


def make_work(
    device: Device, regime: str, actions: Sequence[Action], hot: Sequence[Buffer] = ()
) -> Work:
    run = device.batch(actions) if regime in GRAPH_REGIMES else in_order(actions)
    return Work(run, len(actions), cold=regime != "warm", hot=hot, eager=regime == EAGER)


def alternates(device: Device, regime: str, resident_bytes: int, cold_bytes: int) -> bool:
    """Says whether a sample's launches take two contents in turn, of which so many stay in L2."""
    if regime == "single" or device.kind == "cpu":
        return regime != "single"
    l2_bytes = device.gpu.l2_bytes
    # A copy that only every second launch reads would be evicted, where a single copy is not.
    evicts = regime in ROTATING_REGIMES and EVICTING_L2_SHARE * l2_bytes < cold_bytes < l2_bytes
    return resident_bytes <= ALTERNATING_L2_SHARE * l2_bytes and not evicts


def work_of(instance: Instance, regime: str, launches: int, first: int = 0) -> Work:
    """Makes one sample's launches. Those on one copy share an action, unless they have stamps."""
    cycle = 1 if regime == "warm" else instance.copies
    cycle = launches if instance.stamps else max(cycle, 2 if instance.other else 1)
    spares, last = instance.in_place.spares, first + launches - 1
    cycle = launches if spares else cycle
    actions = [instance.action(first + turn, spare=True) for turn in range(min(cycle, launches))]
    turns = [actions[turn % cycle] for turn in range(launches)]
    if spares:  # so that the last launch starts from known contents, and can be checked
        turns[-1] = instance.action(last)
    hot = [*instance.hot, *(spares[name] for name in instance.in_place.hot if spares)]
    work = make_work(instance.device, regime, turns, hot)
    return replace(work, reset=partial(instance.reset, last))


def empty_kernel_us(device: "CudaDevice", regime: str) -> float:
    launches = launches_for(device, regime, 1, Work(device.empty_kernel, 1, cold=False))
    work = make_work(device, regime, [device.empty_kernel] * launches)
    medians = medians_us(device, [regime], lambda _: device.sample_us(work), EMPTY_ROUNDS, 0)
    return round(medians[regime], 3)
