"""The ways in which a block can go about a unit, within its registers and shared memory."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from mkbench import Gpu
from mkbench.spec.cost import shared_limit

from .plan import BLOCKS_PER_SM, Cut, Plan, ceil_div

# Teams, and warps in each. Four or eight workers load an SM's schedulers evenly.
EVEN_CREWS = ((8, 1), (4, 1), (4, 2), (2, 2), (2, 4), (1, 4), (1, 8))
FITTED_WORKERS = range(5, 13)  # in a crew that shares out a tile's strips evenly instead
MOST_ROUND_STEPS = 4
MOST_STAGES = 32
MOST_WORKER_FRAGMENTS = 32  # in the global fold, a lane draws the ticket for each

# Registers of one thread.
PIECE_REGISTERS = 16
PACKED_REGISTERS = 13  # a record as it is expanded
EXPANDED_REGISTERS = 32
TEAM_REGISTERS = 26  # x on its way back from shared memory, and where it lies there
FOLD_REGISTERS = 4  # the global fold's ticket, and its place
V1_REGISTERS = 6  # its own ticket, and the unit's number
OTHER_REGISTERS = 10


def plans_for(gpu: Gpu, cut: Cut) -> list[Plan]:
    """Those that leave half of the SM to the next launch, or else those that fit at all."""
    half = shared_limit(gpu, BLOCKS_PER_SM)
    return list(_within(gpu, cut, half)) or list(_within(gpu, cut, gpu.shared_per_block))


def _crews(cut: Cut) -> list[tuple[int, int]]:
    even = [(teams, warps) for teams, warps in EVEN_CREWS if warps < 2 * cut.tile_strips]
    team_sizes = (ceil_div(cut.tile_strips, strips_each) for strips_each in (1, 2))
    fitted = [(t, warps) for warps in team_sizes for t in (1, 2, 4) if t * warps in FITTED_WORKERS]
    return sorted({(min(teams, cut.slice_blocks), warps) for teams, warps in even + fitted})


def _within(gpu: Gpu, cut: Cut, shared_bytes: int) -> Iterator[Plan]:
    for (teams, warps), steps in product(_crews(cut), range(1, MOST_ROUND_STEPS + 1)):
        idle_step = (steps - 1) * teams >= cut.slice_blocks
        if idle_step or cut.tile_fragments > teams * warps * MOST_WORKER_FRAGMENTS:
            continue
        for feeder_warp in (True, False):  # without one, the workers have more registers
            plan = _with_stages(Plan(cut, teams, warps, steps, feeder_warp), shared_bytes)
            if plan and (plan := _with_registers_spent(gpu, plan)):
                yield plan


def _with_stages(plan: Plan, shared_bytes: int) -> Plan | None:
    """The deepest ring that fits. At the end it holds the teams' sums, two to a record."""
    fragments = plan.warp_strips * plan.cut.problem.bands
    for_sums = ceil_div(fragments, 2) if plan.teams > 1 else 1
    least = max(for_sums, min(plan.records, 4) if plan.feeder_warp else plan.records)
    room = (shared_bytes - replace(plan, stages=0).shared_bytes) // (plan.stage_bytes + 16)
    room = min(room, MOST_STAGES)
    if (stages := plan.stages_to_park_at_once) and stages <= room:
        return replace(plan, stages=stages)
    stages = min(max(plan.records, for_sums), room)
    return replace(plan, stages=stages) if stages >= least else None


def _with_registers_spent(gpu: Gpu, plan: Plan) -> Plan | None:
    """First on fetching x ahead, then on a second record, then on expanding some early."""

    def fits(plan: Plan) -> bool:
        return registers(plan) <= plan.register_limit(gpu)

    if plan.rounds > 1 and fits(better := replace(plan, x_ahead=True)):
        plan = better
    # It must fit. Unless it folds in a cluster, v1 must be able to do the same, for the same bits.
    as_v1 = replace(plan, cut=replace(plan.cut, persistent=not plan.cut.cluster_fold))
    if not (fits(as_v1) or fits(replace(as_v1, x_ahead=False))):
        return None
    if plan.warp_strips > 1 and fits(better := replace(plan, group=2)):
        plan = better
    # After a late trigger a short launch's weights are still on their way at the PDL wait.
    in_time = plan.cut.early_trigger or plan.cut.problem.bands > 1
    while in_time and plan.stages >= plan.records and plan.expanded < plan.records // plan.rounds:
        if not fits(better := replace(plan, expanded=plan.expanded + 1)):
            break
        plan = better
    return plan


def registers(plan: Plan) -> int:
    """An estimate that is meant to err high. A test holds it to what the compiler needs."""
    cut, pieces, alone = plan.cut, plan.own_pieces, plan.team_warps == 1
    x = PIECE_REGISTERS * pieces * (1 + (plan.x_ahead and alone))
    x += 0 if alone else TEAM_REGISTERS
    x += 3 * pieces * (pieces > 1)  # their scales, and what rounds them side by side
    addresses = (2 * pieces if plan.even_slices else 3 * pieces + 6) + cut.problem.n % 2
    packed = PACKED_REGISTERS * plan.group + (0 if alone else 3 * cut.problem.bands)
    # In a block that is one team, the compiler finds room for one expanded record among several.
    lean = 1 < plan.team_warps == plan.warps and plan.expanded == 1 < plan.round_steps
    weights = max(packed, EXPANDED_REGISTERS * plan.expanded - 6 * lean)
    at_once = plan.stages == plan.stages_to_park_at_once
    sums = 4 * cut.problem.bands * (plan.group if at_once else plan.warp_strips)
    if plan.rounds > 1 and not plan.x_ahead:
        sums += sums // 6 + 2  # with no room to spare, the compiler's schedule needs some slack
    tickets = (
        FOLD_REGISTERS * (cut.ksr > 1 and not cut.cluster_fold) + V1_REGISTERS * cut.persistent
    )
    return OTHER_REGISTERS + x + addresses + weights + sums + tickets
