"""Estimates a launch's time in a chain, in clocks of an SM, so that a rule can choose among plans.

Sizes, clocks and bandwidth come from the GPU. The costs below are of an SM's instructions and
latencies, fitted to timings on Hopper.
"""

from dataclasses import dataclass

from mkbench import Gpu

from .pace import dram_clocks
from .plan import SCHEDULERS, Plan, ceil_div


@dataclass(frozen=True)
class Costs:
    record: float = 97
    record_band: float = 27
    shared_band: float = 15
    ungrouped: float = 14
    early_saving: float = 61
    piece: float = 110
    shared_piece: float = 3.3
    lone_worker: float = 0.66
    round: float = 94
    shared_round: float = 110
    late_x: float = 540
    first_x: float = 27
    x_traffic: float = 15
    teams: float = 72
    team_fragment: float = 1.9
    cluster_fold: float = 220
    cluster_fragment: float = 43
    global_fold: float = 1200
    global_fragment: float = 71
    handover: float = 1800
    late_trigger: float = 0
    further_wave: float = 390
    unfed_wave: float = 0.6
    crowding: float = 0.3
    early_crowding: float = 0.29
    stream: float = 1
    stream_start: float = 0
    idle_sms: float = 0.02
    unfed: float = 0.19
    late_start: float = 2200
    late_stream: float = 0.75
    softness: float = 7.4


COSTS = Costs()


def clocks(gpu: Gpu, plan: Plan, c: Costs = COSTS) -> float:
    cut = plan.cut
    bands, shared = cut.problem.bands, plan.team_warps > 1
    waves = ceil_div(cut.units, cut.slots(gpu))
    record = (
        c.record
        + bands * (c.record_band + shared * c.shared_band / plan.group)
        + c.ungrouped * (plan.group == 1)
    )
    issue = (
        plan.records * record
        - plan.expanded * c.early_saving * (waves == 1)
        + plan.rounds * plan.own_pieces * (c.piece + shared * c.shared_piece)
    )
    stalls = (
        issue * c.lone_worker
        + plan.rounds * (c.round + shared * c.shared_round)
        + (plan.rounds - 1) * (not plan.x_ahead) * c.late_x
    )
    stalls += c.first_x * plan.teams * plan.round_steps * bands + (plan.teams > 1) * (
        c.teams + c.team_fragment * plan.teams * cut.tile_fragments
    )
    if cut.ksr > 1:
        stalls += (
            c.cluster_fold + c.cluster_fragment * cut.tile_fragments * (1 - 1 / cut.ksr)
            if cut.cluster_fold
            else c.global_fold + c.global_fragment * cut.tile_fragments
        )
    stream = dram_clocks(gpu, cut.problem.weight_bytes)
    work = (
        waves
        * (
            issue * (ceil_div(plan.workers, SCHEDULERS) + plan.workers / SCHEDULERS) / 2
            + c.x_traffic * cut.slice_blocks * cut.problem.m / 8
        )
        + ceil_div(waves, 2) * stalls
        + (waves - 1) * c.further_wave
        + (waves > 1) * (not plan.feeder_warp) * c.unfed_wave * stream
    )
    path = (
        c.handover
        + work
        + (not cut.early_trigger) * c.late_trigger
        + stream * (c.early_crowding if cut.early_trigger else c.crowding)
    )
    busy = min(cut.units // cut.ksr, cut.problem.strips) * cut.ksr / (waves * gpu.sms)
    memory = (
        c.stream_start + stream * (c.stream + c.unfed * (not plan.feeder_warp)) / busy**c.idle_sms
    )
    start = (not cut.early_trigger) * (c.late_start + c.late_stream * stream)
    return float((path**c.softness + memory**c.softness + start**c.softness) ** (1 / c.softness))
