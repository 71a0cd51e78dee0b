"""Chooses how many blocks share a list, how they join their sums, and their pipeline's depth."""

import math
from dataclasses import dataclass, replace

from mkbench import Gpu, Unsupported
from mkbench.spec.cost import Auto, require_sm80, require_sm90, shared_limit

from .lists import TILE_TOKENS

THREADS, TILE_HEADS = 128, 16
MAX_CLUSTER, MAX_PARTS, MAX_STAGES = 8, 136, 6
MAX_TILES = 68  # of one block, whose threads hold the places of all of them in registers
# Larger clusters leave some SMs idle and give others two blocks, which costs more than a merge.
BEST_CLUSTER = 2
LEAST_TILES = 3  # of a block; with fewer, the parts cost more to merge than they save
STAGES, PART_STAGES = 3, 4  # three let two blocks share an SM, and four keep a part's to itself
SMALL_PARTS_BYTES = 4736  # the rest of config.cuh's Shared; a static_assert holds it to this


@dataclass(frozen=True)
class Problem:
    rows: int
    heads: int
    kv_heads: int
    head_size: int
    selection: int

    @property
    def head_tiles(self) -> int:
        return self.kv_heads * math.ceil(self.heads / self.kv_heads / TILE_HEADS)

    @property
    def tiles(self) -> int:
        return math.ceil(self.selection / TILE_TOKENS)


@dataclass(frozen=True)
class Plan:
    gpu: Gpu
    problem: Problem
    cluster: int
    parts: int
    stages: int

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.cluster * self.parts, self.problem.head_tiles, self.problem.rows

    @property
    def tiles(self) -> int:
        return math.ceil(self.problem.tiles / (self.cluster * self.parts))

    @property
    def shared_bytes(self) -> int:
        stage = TILE_TOKENS * 2 * self.problem.head_size * 2
        return self.stages * stage + self.tiles * TILE_TOKENS * 4 + SMALL_PARTS_BYTES

    def deepened(self, most: int, room: int) -> "Plan":
        """Adds stages, up to `most` in all, while they fit in `room` bytes and have a tile each."""
        depths = range(min(most, self.tiles), self.stages, -1)
        deeper = (replace(self, stages=stages) for stages in depths)
        return next((each for each in deeper if each.shared_bytes <= room), self)


def plan_for(
    gpu: Gpu,
    problem: Problem,
    cluster: int | Auto = "auto",
    parts: int | Auto = "auto",
    stages: int | Auto = "auto",
) -> Plan:
    require_sm80(gpu)
    if cluster not in ("auto", 1):
        require_sm90(gpu, "clusters")
    asked = dict(
        cluster=(cluster, MAX_CLUSTER), parts=(parts, MAX_PARTS), stages=(stages, MAX_STAGES)
    )
    for name, (value, most) in asked.items():
        if value != "auto" and not 1 <= value <= most:
            raise Unsupported(f"{name} is 1 to {most}, not {value}")
    splits = _splits(gpu, problem)
    if cluster == "auto":
        cluster = splits if parts == "auto" and splits <= BEST_CLUSTER and gpu.has_clusters else 1
    if parts == "auto":
        least = math.ceil(problem.tiles / MAX_TILES / cluster)
        parts = min(max(splits // cluster, least), MAX_PARTS)
    plan = Plan(gpu, problem, cluster, parts, 1 if stages == "auto" else stages)
    if stages == "auto":
        plan = plan.deepened(STAGES if parts == 1 else PART_STAGES, shared_limit(gpu, 1))
    if plan.tiles > MAX_TILES:
        raise Unsupported(f"a block would have {plan.tiles} tiles, and may have {MAX_TILES}")
    if plan.shared_bytes > gpu.shared_per_block:
        raise Unsupported(f"{plan.stages} stages do not fit in {gpu.shared_per_block} bytes")
    return plan


def _splits(gpu: Gpu, problem: Problem) -> int:
    """Gives each SM about one block, with no more blocks than shorten the longest one's work."""
    room = max(1, gpu.sms // (problem.rows * problem.head_tiles))
    tiles = min(max(math.ceil(problem.tiles / room), LEAST_TILES), MAX_TILES)
    return math.ceil(problem.tiles / tiles)
