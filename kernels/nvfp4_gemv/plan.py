"""How lane fast shares out the rows and k. fast.cu explains the words."""

import math
from dataclasses import dataclass

from mkbench import Gpu
from mkbench.formats.blocked import ATOM_ROWS

THREADS = 256
TEAM_SIZES = (256, 128, 64, 32, 16, 8)
TURN_ROWS = 8
SLOT_BYTES = (TURN_ROWS + 1) * THREADS * 16
LEAST_SUMS_BYTES = 5120


@dataclass(frozen=True)
class Handover:
    """How a launch makes way for the next."""

    ring: int
    paced: bool
    items_left: int  # at the trigger
    least_team: int


SHORT = Handover(3, True, 4, 8)
LONG = Handover(4, True, 1000, 8)
MOST_SHORT_ITEMS = 16


@dataclass(frozen=True)
class Plan:
    team: int
    rounds: int
    turns: int
    blocks: int  # for each batch
    ring: int
    paced: bool
    trigger_item: int

    @property
    def shared_bytes(self) -> int:
        return self.ring * SLOT_BYTES + self.turns * _turn_bytes(self.team)


def plan_for(gpu: Gpu, m: int, pieces: int, batch: int) -> Plan:
    short = _plan(gpu, m, pieces, batch, SHORT)
    if short.rounds * short.turns <= MOST_SHORT_ITEMS:
        return short
    return _plan(gpu, m, pieces, batch, LONG)


def _plan(gpu: Gpu, m: int, pieces: int, batch: int, handover: Handover) -> Plan:
    """The fewest items for each SM. Among equals, the widest team reads the longest runs."""
    whole_bands, last_rows = divmod(m, ATOM_ROWS)
    all_turns = whole_bands * ATOM_ROWS // TURN_ROWS + math.ceil(min(last_rows, 32) / 2)
    ring = min(handover.ring, (gpu.shared_per_block - LEAST_SUMS_BYTES) // SLOT_BYTES)
    sums_bytes = LEAST_SUMS_BYTES if ring <= 3 else 2 * LEAST_SUMS_BYTES

    def with_team(team: int) -> Plan:
        block_turns, rounds = math.ceil(all_turns / (THREADS // team)), math.ceil(pieces / team)
        one_wave = min(block_turns, max(1, gpu.sms // batch))
        turns = min(math.ceil(block_turns / one_wave), sums_bytes // _turn_bytes(team))
        blocks = max(one_wave, math.ceil(block_turns / turns))
        trigger_item = max(0, rounds * turns - 1 - handover.items_left)
        return Plan(team, rounds, turns, blocks, ring, handover.paced, trigger_item)

    def items(plan: Plan) -> int:
        return math.ceil(plan.blocks * batch / gpu.sms) * plan.rounds * plan.turns

    return min((with_team(team) for team in TEAM_SIZES if team >= handover.least_team), key=items)


def _turn_bytes(team: int) -> int:
    return THREADS // min(team, 32) * TURN_ROWS * 4
