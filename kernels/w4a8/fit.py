"""Lists the warp layouts and pipelines that fit in a block's registers and shared memory."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from mkbench import Gpu
from mkbench.formats.chunks import ceil_div
from mkbench.spec.cost import shared_limit

from .plan import BLOCKS_PER_SM, Plan, Tiling

# Warps along k and along n. A multiple of four loads an SM's schedulers evenly.
EVEN_LAYOUTS = ((12, 1), (8, 1), (4, 1), (4, 2), (2, 2), (2, 4), (1, 4), (1, 8))
FITTED_CONSUMERS = range(5, 13)  # in a layout that shares out a tile's strips evenly instead
MOST_ROUND_STEPS = 4
MOST_STAGES = 32
MOST_CONSUMER_FRAGMENTS = 32  # in the global reduction, a lane takes the ticket for each

# Registers of one thread.
X_TILE_REGISTERS = 16
PACKED_REGISTERS = 13  # a chunk as it is expanded
EXPANDED_REGISTERS = 32
EXCHANGE_REGISTERS = 26  # x on its way back from shared memory, and where it lies there
REDUCTION_REGISTERS = 4  # the global reduction's ticket, and its place
V1_REGISTERS = 6  # its own ticket, and the unit's number
ONE_ROW_REGISTERS = 22  # its operand and address, and sums that wait for their scales
GROUP_SUMS_REGISTERS, SCALES_REGISTERS = 8, 4  # for a chunk, with one row
OTHER_REGISTERS = 10


def plans_for(gpu: Gpu, tiling: Tiling) -> list[Plan]:
    """Return the plans that leave half of the SM to the next launch, or else all that fit."""
    half, whole = (shared_limit(gpu, n) - tiling.spare.shared_bytes for n in (BLOCKS_PER_SM, 1))
    return list(_within(gpu, tiling, half)) or list(_within(gpu, tiling, whole))


def _warp_layouts(tiling: Tiling) -> list[tuple[int, int]]:
    even = [(k, n) for k, n in EVEN_LAYOUTS if n < 2 * tiling.tile_strips]
    widths = (ceil_div(tiling.tile_strips, strips_each) for strips_each in (1, 2))
    fitted = [(k, n) for n in widths for k in (1, 2, 4) if k * n in FITTED_CONSUMERS]
    return sorted({(min(k, tiling.slice_blocks), n) for k, n in even + fitted})


def _within(gpu: Gpu, tiling: Tiling, shared_bytes: int) -> Iterator[Plan]:
    for (warps_k, warps_n), steps in product(_warp_layouts(tiling), range(1, MOST_ROUND_STEPS + 1)):
        idle_step = (steps - 1) * warps_k >= tiling.slice_blocks
        if idle_step or tiling.tile_fragments > warps_k * warps_n * MOST_CONSUMER_FRAGMENTS:
            continue
        products = (False, True) if tiling.problem.m == warps_n == 1 else (False,)
        # Without a producer warp, the consumers have more registers.
        for one_row, producer_warp in product(products, (True, False)):
            outline = Plan(tiling, warps_k, warps_n, steps, producer_warp, one_row=one_row)
            plan = _with_stages(outline, shared_bytes)
            if plan and (plan := _with_registers_spent(gpu, plan)):
                yield plan


def _with_stages(plan: Plan, shared_bytes: int) -> Plan | None:
    """Give the plan as many stages as fit. At the end they hold the sums, two to a chunk."""
    fragments = plan.warp_strips * plan.tiling.problem.bands
    for_sums = ceil_div(fragments, 2) if plan.warps_k > 1 else 1
    least = max(for_sums, min(plan.chunks, 4) if plan.producer_warp else plan.chunks)
    room = (shared_bytes - replace(plan, stages=0).shared_bytes) // (plan.stage_bytes + 16)
    room = min(room, MOST_STAGES)
    if (stages := plan.stages_to_stash_at_once) and stages <= room:
        return replace(plan, stages=stages)
    stages = min(max(plan.chunks, for_sums), room)
    return replace(plan, stages=stages) if stages >= least else None


def _with_registers_spent(gpu: Gpu, plan: Plan) -> Plan | None:
    """Spend spare registers on prefetching x, then on interleaving, then on expanding early."""

    def fits(plan: Plan) -> bool:
        return registers(plan) <= plan.register_limit(gpu)

    if plan.rounds > 1 and fits(better := replace(plan, prefetch_x=True)):
        plan = better
    # It must fit. Unless it reduces in a cluster, it must fit as v1 too, for the same bits.
    as_v1 = replace(plan, tiling=replace(plan.tiling, persistent=not plan.tiling.cluster_reduction))
    if not (fits(as_v1) or fits(replace(as_v1, prefetch_x=False))):
        return None
    if plan.warp_strips > 1 and fits(better := replace(plan, interleave=2)):
        plan = better
    # After a late trigger a short launch's weights are still on their way at the PDL wait.
    in_time = plan.tiling.early_trigger or plan.tiling.problem.bands > 1
    while in_time and plan.stages >= plan.chunks and plan.expanded < plan.chunks // plan.rounds:
        if not fits(better := replace(plan, expanded=plan.expanded + 1)):
            break
        plan = better
    return plan


def registers(plan: Plan) -> int:
    """Estimate a thread's registers, erring high. A test holds this to what the compiler needs."""
    tiling = plan.tiling
    tickets = REDUCTION_REGISTERS * (tiling.ksr > 1 and not tiling.cluster_reduction)
    tickets += V1_REGISTERS * tiling.persistent
    loop = _one_row_registers(plan) if plan.one_row else _band_registers(plan)
    return OTHER_REGISTERS + loop + tickets + tiling.spare.registers


def _one_row_registers(plan: Plan) -> int:
    x = ONE_ROW_REGISTERS + 3 * plan.round_steps + 4 * (not plan.even_slices)
    packed = (PACKED_REGISTERS + GROUP_SUMS_REGISTERS) * plan.interleave
    weights = max(packed, (EXPANDED_REGISTERS + SCALES_REGISTERS) * plan.expanded)
    return x + weights + 2 * plan.warp_strips


def _band_registers(plan: Plan) -> int:
    tiling, x_tiles, alone = plan.tiling, plan.own_x_tiles, plan.warps_n == 1
    x = X_TILE_REGISTERS * x_tiles * (1 + (plan.prefetch_x and alone))
    x += 0 if alone else EXCHANGE_REGISTERS
    x += 3 * x_tiles * (x_tiles > 1)  # their scales, and what rounds them side by side
    addresses = (2 * x_tiles if plan.even_slices else 3 * x_tiles + 6) + tiling.problem.n % 2
    packed = PACKED_REGISTERS * plan.interleave + (0 if alone else 3 * tiling.problem.bands)
    # With a single warp group, the compiler finds room for one expanded chunk among several.
    lean = 1 < plan.warps_n == plan.warps and plan.expanded == 1 < plan.round_steps
    weights = max(packed, EXPANDED_REGISTERS * plan.expanded - 6 * lean)
    at_once = plan.stages == plan.stages_to_stash_at_once
    sums = 4 * tiling.problem.bands * (plan.interleave if at_once else plan.warp_strips)
    if plan.rounds > 1 and not plan.prefetch_x:
        # With no room to spare, the compiler's schedule needs some slack.
        sums += sums // 6 + (2 if plan.even_slices else 6)
    return x + addresses + weights + sums
