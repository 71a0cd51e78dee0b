"""Estimates a launch's time in a chain, in clocks of an SM, so that a rule can choose among plans.

Sizes, clocks and bandwidth come from the GPU. The constants are what an SM's instructions and
latencies cost. They were fitted together, to rank plans well, so none is a measurement by itself.
docs/w4a8.md has the method.
"""

from mkbench import Gpu

from .pace import dram_clocks, pace_of
from .plan import SCHEDULERS, Plan, ceil_div

# Clocks of a scheduler, for one worker.
RECORD, EXPANDED_SAVING, UNGROUPED = 152, 119, 14
BAND, BAND_FROM_SHARED = 16, 14  # for each record
PIECE = 173  # of x, to quantise

# Clocks in which a worker waits, and another block could run.
DEPENDENCE = 0.55  # for each clock of its own work
TEAM_MEETING, X_NOT_AHEAD = 244, 884  # in each round
CACHED_CODE = 2400  # a longer body than this waits for its instructions

# Clocks after the last multiply: fixed, and for each fragment.
PARKED, STORED = 14, 175
CLUSTER_FOLD, SENT = 97, 51
GLOBAL_FOLD, LEFT_IN_L2 = 1160, 99

# Clocks of a whole block.
HANDOVER, FEEDER_WARP, EACH_BLOCK = 1430, 152, 4.9
X_TRAFFIC, BULK_COPY = 2.7, 50  # for a row of x in one k-block; for each copy of weights
LATE_START, LATE_EXPANDED = 1580, 346

# Shares of a block's work that count again where an SM has two blocks.
STRAY_EARLY, STRAY_IN_ODD_CLUSTERS, SECOND_FOLD = 0.74, 0.29, 0.57

# Shares of the time that DRAM takes for the weights.
STREAM, UNFED_STREAM, LATE_STREAM = 0.71, 0.59, 0.57
BEYOND_THE_RING, UNTHROTTLED = 0.33, 0.15

SHARPNESS = 5  # limits that are near each other add up to more than the largest
UNCHAINED = 0.05  # the weight of a launch that has none before it to hide behind


def clocks(gpu: Gpu, plan: Plan) -> float:
    limits = (_path(gpu, plan), _weights(gpu, plan), _late_start(gpu, plan))
    chained = sum(limit**SHARPNESS for limit in limits) ** (1 / SHARPNESS)
    return float(chained + UNCHAINED * _held_up(gpu, plan))


def _path(gpu: Gpu, plan: Plan) -> float:
    """From one launch's PDL wait to the next one's."""
    cut = plan.cut
    waves = cut.waves(gpu)
    turns = ceil_div(waves, 2)  # an SM runs two blocks at once
    issue = plan.rounds * _round(plan) - (waves == 1) * plan.expanded * EXPANDED_SAVING
    on_a_scheduler = (ceil_div(plan.workers, SCHEDULERS) + plan.workers / SCHEDULERS) / 2
    busy = issue * on_a_scheduler + X_TRAFFIC * cut.slice_blocks * cut.problem.m
    beyond = max(0, 1 - plan.stages / (plan.records * waves)) * _stream(gpu, plan)
    return (
        HANDOVER
        + plan.feeder_warp * FEEDER_WARP
        + (waves == 1) * cut.units * EACH_BLOCK
        + _blocks_on_an_sm(gpu, plan) * busy
        + turns * (issue * DEPENDENCE + _stalls(plan))
        + (turns + (waves > 1) * SECOND_FOLD) * _fold(plan)
        + beyond * (BEYOND_THE_RING + cut.early_trigger * UNTHROTTLED)
    )


def _round(plan: Plan) -> float:
    band = BAND + (plan.team_warps > 1) * BAND_FROM_SHARED / plan.group
    record = RECORD + plan.cut.problem.bands * band + (plan.group == 1) * UNGROUPED
    return plan.round_steps * plan.warp_strips * record + plan.own_pieces * PIECE


def _stalls(plan: Plan) -> float:
    bodies = 2 if plan.expanded and plan.rounds > 1 else 1  # round 0 then has its own
    return (
        (plan.team_warps > 1) * plan.rounds * TEAM_MEETING
        + (not plan.x_ahead) * (plan.rounds - 1) * X_NOT_AHEAD
        + max(0, bodies * _round(plan) - CACHED_CODE)
    )


def _fold(plan: Plan) -> float:
    ksr, fragments = plan.cut.ksr, plan.cut.tile_fragments
    own = fragments * ((plan.teams > 1) * plan.teams * PARKED + STORED / (plan.workers * ksr))
    if plan.cut.cluster_fold:
        return own + CLUSTER_FOLD + SENT * fragments * (1 - 1 / ksr)
    return own + (ksr > 1) * (GLOBAL_FOLD + LEFT_IN_L2 * fragments)


def _blocks_on_an_sm(gpu: Gpu, plan: Plan) -> float:
    """Where a grid leaves SMs free, some of the next launch's blocks end up two to an SM."""
    cut = plan.cut
    waves = cut.waves(gpu)
    odd = cut.cluster_fold and cut.ksr.bit_count() > 1 and waves == 1
    return (
        (waves + max(1, cut.units / cut.slots(gpu))) / 2
        + (cut.early_trigger and cut.units < gpu.sms) * STRAY_EARLY
        + (odd and 2 * cut.units > gpu.sms) * STRAY_IN_ODD_CLUSTERS
    )


def _weights(gpu: Gpu, plan: Plan) -> float:
    copies = plan.records * plan.team_warps * plan.cut.waves(gpu)
    unfed = not (plan.feeder_warp or plan.cut.early_trigger)
    return _stream(gpu, plan) * (STREAM + unfed * UNFED_STREAM) + copies * BULK_COPY


def _late_start(gpu: Gpu, plan: Plan) -> float:
    """After a late trigger, a launch has only the previous one's run in which to get ready."""
    if plan.cut.early_trigger:
        return 0
    return LATE_START + LATE_STREAM * _stream(gpu, plan) + plan.expanded * LATE_EXPANDED


def _held_up(gpu: Gpu, plan: Plan) -> float:
    """With no feeder warp, no work begins for about as long as the ring takes to fill."""
    return 0 if plan.feeder_warp else plan.records * pace_of(gpu, plan).stage_clocks


def _stream(gpu: Gpu, plan: Plan) -> float:
    return dram_clocks(gpu, plan.cut.problem.weight_bytes)
