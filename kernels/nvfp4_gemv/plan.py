"""How lane fast shares out the rows and k. fast.cu explains the words."""

import math
from dataclasses import dataclass

from mkbench import Gpu
from mkbench.formats.blocked import ATOM_ROWS

THREADS = 256
TEAM_SIZES = (256, 128, 64, 32, 16, 8)
TURN_ROWS = 8
SLOT_BYTES = (TURN_ROWS + 1) * THREADS * 16
MOST_RING = 3  # with the sums, that is half of an H100's SM
SUMS_BYTES = 5120


@dataclass(frozen=True)
class Plan:
    team: int
    rounds: int
    turns: int
    blocks: int  # for each batch
    ring: int

    @property
    def shared_bytes(self) -> int:
        return self.ring * SLOT_BYTES + self.turns * _turn_bytes(self.team)


def plan_for(gpu: Gpu, m: int, pieces: int, batch: int) -> Plan:
    """The fewest items for each SM. Among equals, the widest team reads the longest runs."""
    whole_bands, last_rows = divmod(m, ATOM_ROWS)
    all_turns = whole_bands * ATOM_ROWS // TURN_ROWS + math.ceil(min(last_rows, 32) / 2)
    ring = min(MOST_RING, (gpu.shared_per_block - SUMS_BYTES) // SLOT_BYTES)

    def with_team(team: int) -> Plan:
        block_turns = math.ceil(all_turns / (THREADS // team))
        in_one_wave = math.ceil(block_turns / max(1, gpu.sms // batch))
        turns = min(in_one_wave, SUMS_BYTES // _turn_bytes(team))
        return Plan(team, math.ceil(pieces / team), turns, math.ceil(block_turns / turns), ring)

    def items(plan: Plan) -> int:
        return math.ceil(plan.blocks * batch / gpu.sms) * plan.rounds * plan.turns

    return min(map(with_team, TEAM_SIZES), key=items)


def _turn_bytes(team: int) -> int:
    return THREADS // min(team, 32) * TURN_ROWS * 4
