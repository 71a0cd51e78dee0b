"""How lane fast shares out the rows and k. fast.cu explains the words."""

import math
from dataclasses import dataclass, replace

from mkbench import Gpu
from mkbench.formats.blocked import ATOM_ROWS

THREADS = 256
TEAM_SIZES = (256, 128, 64, 32, 16, 8)
TURN_ROWS = 8
SLOT_BYTES = (TURN_ROWS + 1) * THREADS * 16


@dataclass(frozen=True)
class Room:
    """A block's shared memory."""

    ring: int
    sums_bytes: int


# Of an H100's SM. A short launch takes half, and triggers a few items before its end, so that the
# next one fills its ring meanwhile. In a long launch some blocks end before the last has triggered.
# Their SMs would then get two of the next one's, which is far slower, so it leaves no room for two.
HALF, OVER_HALF = Room(3, 5120), Room(4, 10240)
MOST_SHORT_ITEMS, ITEMS_AFTER_TRIGGER = 16, 4


@dataclass(frozen=True)
class Plan:
    team: int
    rounds: int
    turns: int
    blocks: int  # for each batch
    ring: int
    trigger_item: int = 0

    @property
    def items(self) -> int:
        return self.rounds * self.turns

    @property
    def shared_bytes(self) -> int:
        return self.ring * SLOT_BYTES + self.turns * _turn_bytes(self.team)


def plan_for(gpu: Gpu, m: int, pieces: int, batch: int) -> Plan:
    short = _within(HALF, gpu, m, pieces, batch)
    if short.items > MOST_SHORT_ITEMS:
        return _within(OVER_HALF, gpu, m, pieces, batch)
    return replace(short, trigger_item=max(0, short.items - 1 - ITEMS_AFTER_TRIGGER))


def _within(room: Room, gpu: Gpu, m: int, pieces: int, batch: int) -> Plan:
    """The fewest items for each SM. Among equals, the widest team reads the longest runs."""
    whole_bands, last_rows = divmod(m, ATOM_ROWS)
    all_turns = whole_bands * ATOM_ROWS // TURN_ROWS + math.ceil(min(last_rows, 32) / 2)
    ring = min(room.ring, (gpu.shared_per_block - room.sums_bytes) // SLOT_BYTES)

    def with_team(team: int) -> Plan:
        block_turns = math.ceil(all_turns / (THREADS // team))
        one_wave = min(block_turns, max(1, gpu.sms // batch))
        turns = min(math.ceil(block_turns / one_wave), room.sums_bytes // _turn_bytes(team))
        blocks = max(one_wave, math.ceil(block_turns / turns))
        return Plan(team, math.ceil(pieces / team), turns, blocks, ring)

    def items_on_an_sm(plan: Plan) -> int:
        return math.ceil(plan.blocks * batch / gpu.sms) * plan.items

    return min(map(with_team, TEAM_SIZES), key=items_on_an_sm)


def _turn_bytes(team: int) -> int:
    return THREADS // min(team, 32) * TURN_ROWS * 4
