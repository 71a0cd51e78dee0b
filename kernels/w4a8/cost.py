"""The terms of the cost model: a launch's time in a chain, in clocks of an SM.

The constants were fitted together, to rank plans well, so none is a measurement by itself.
"""

from dataclasses import dataclass

from mkbench import Gpu
from mkbench.formats.chunks import ceil_div
from mkbench.spec.cost import dram_clocks, soft_max

from .plan import SCHEDULERS, Plan, pace_of

UNCHAINED = 0.05  # the weight of a launch that has none before it to hide behind


@dataclass(frozen=True)
class Constants:
    # Clocks of a scheduler, for one consumer warp.
    chunk: float = 145
    expanded_saving: float = 101
    not_interleaved: float = 8
    band: float = 18.3  # for each chunk
    band_from_shared: float = 15.8
    quantise: float = 165  # a tile of x
    one_row_expanded_saving: float = 60.5
    quantise_row: float = 61.5  # one k-block of it
    # Clocks in which a consumer warp waits, and another block could run.
    dependence: float = 0.602  # for each clock of its own work
    group_barrier: float = 246  # in each round
    x_not_prefetched: float = 390  # in each round
    cached_code: float = 2400  # a longer body than this waits for its instructions
    # Clocks of the reduction and the epilogue: fixed, and for each fragment.
    one_row_sums: float = 89.1
    to_shared: float = 14.5
    store: float = 78.2
    cluster_reduction: float = 124
    to_cluster: float = 54.7
    global_reduction: float = 1260
    to_l2: float = 80.2
    # Clocks of a whole block.
    handover: float = 1620
    producer_warp: float = 166
    each_block: float = 3.11
    x_traffic: float = 2.48  # for a row of x in one k-block
    bulk_copy: float = 32.7
    late_start: float = 2030
    late_expanded: float = 264
    # Shares of a block's work that count again where an SM has two blocks.
    stray_early: float = 0.494
    stray_in_odd_clusters: float = 0.19
    second_reduction: float = 0.808
    # Shares of the time that DRAM takes for the weights.
    stream: float = 0.756
    stream_without_producer: float = 0.769
    late_stream: float = 0.755
    beyond_the_stages: float = 0.238
    unthrottled: float = 0.137
    beyond_with_delay: float = 0.147
    delayed_stream: float = 0.3


def clocks(gpu: Gpu, plan: Plan, c: Constants) -> float:
    limits = (_path(gpu, plan, c), _weights(gpu, plan, c), _late_start(gpu, plan, c))
    # With no producer warp, no work begins for about as long as the stages take to fill.
    held_up = 0 if plan.producer_warp else plan.chunks * pace_of(gpu, plan).stage_clocks
    return soft_max(*limits, sharpness=5) + UNCHAINED * held_up


def _path(gpu: Gpu, plan: Plan, c: Constants) -> float:
    """Count the clocks from one launch's PDL wait to the next one's."""
    tiling = plan.tiling
    waves = tiling.waves(gpu)
    turns = ceil_div(waves, 2)  # an SM runs two blocks at once
    saving = c.one_row_expanded_saving if plan.one_row else c.expanded_saving
    issue = plan.rounds * _round(plan, c) - (waves == 1) * plan.expanded * saving
    on_a_scheduler = (ceil_div(plan.consumers, SCHEDULERS) + plan.consumers / SCHEDULERS) / 2
    busy = issue * on_a_scheduler + c.x_traffic * tiling.slice_blocks * tiling.problem.m
    beyond = max(0, 1 - plan.stages / (plan.chunks * waves)) * _stream(gpu, plan)
    exposed = c.beyond_with_delay if plan.trigger_stage(gpu) else c.beyond_the_stages
    return (
        c.handover
        + plan.producer_warp * c.producer_warp
        + (waves == 1) * tiling.units * c.each_block
        + _blocks_on_an_sm(gpu, plan, c) * busy
        + turns * (issue * c.dependence + _stalls(plan, c))
        + (turns + (waves > 1) * c.second_reduction) * _reduction(plan, c)
        + beyond * (exposed + tiling.early_trigger * c.unthrottled)
    )


def _round(plan: Plan, c: Constants) -> float:
    band = c.band + (plan.warps_n > 1) * c.band_from_shared / plan.interleave
    chunk = c.chunk + plan.tiling.problem.bands * band + (plan.interleave == 1) * c.not_interleaved
    if plan.one_row:
        return plan.round_steps * (plan.warp_strips * chunk + c.quantise_row)
    return plan.round_steps * plan.warp_strips * chunk + plan.own_x_tiles * c.quantise


def _stalls(plan: Plan, c: Constants) -> float:
    bodies = 2 if plan.expanded and plan.rounds > 1 else 1  # round 0 then has its own
    return (
        (plan.warps_n > 1) * plan.rounds * c.group_barrier
        + (not plan.prefetch_x) * (plan.rounds - 1) * c.x_not_prefetched
        + max(0, bodies * _round(plan, c) - c.cached_code)
    )


def _reduction(plan: Plan, c: Constants) -> float:
    ksr, fragments = plan.tiling.ksr, plan.tiling.tile_fragments
    own = plan.one_row * c.one_row_sums + fragments * (
        (plan.warps_k > 1) * plan.warps_k * c.to_shared + c.store / (plan.consumers * ksr)
    )
    if plan.tiling.cluster_reduction:
        return own + c.cluster_reduction + c.to_cluster * fragments * (1 - 1 / ksr)
    return own + (ksr > 1) * (c.global_reduction + c.to_l2 * fragments)


def _blocks_on_an_sm(gpu: Gpu, plan: Plan, c: Constants) -> float:
    """Where a grid leaves SMs free, some of the next launch's blocks end up two to an SM."""
    tiling = plan.tiling
    waves = tiling.waves(gpu)
    odd = tiling.cluster_reduction and tiling.ksr.bit_count() > 1 and waves == 1
    return (
        (waves + max(1, tiling.units / tiling.slots(gpu))) / 2
        + (tiling.early_trigger and tiling.units < gpu.sms) * c.stray_early
        + (odd and 2 * tiling.units > gpu.sms) * c.stray_in_odd_clusters
    )


def _weights(gpu: Gpu, plan: Plan, c: Constants) -> float:
    copies = plan.chunks * plan.warps_n * plan.tiling.waves(gpu)
    unaided = not (plan.producer_warp or plan.tiling.early_trigger)
    share = c.stream + unaided * c.stream_without_producer
    return _stream(gpu, plan) * share + copies * c.bulk_copy


def _late_start(gpu: Gpu, plan: Plan, c: Constants) -> float:
    """After a late trigger, a launch has only the previous one's run in which to get ready."""
    if plan.tiling.early_trigger:
        return 0
    share = c.delayed_stream if plan.trigger_stage(gpu) else c.late_stream
    return c.late_start + share * _stream(gpu, plan) + plan.expanded * c.late_expanded


def _stream(gpu: Gpu, plan: Plan) -> float:
    return dram_clocks(gpu, plan.tiling.problem.weight_bytes)
