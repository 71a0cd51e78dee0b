"""Chooses each CUDA lane's block size, cluster size and shared memory for a batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mkbench import Gpu, Unsupported
from mkbench.spec.cost import Auto, at_least_one, require_sm80, require_sm90, shared_limit

CLUSTERS = (1, 2, 4, 8)
VECTOR_BYTES = 16
CANDIDATE_BYTES = 8
BINS_BYTES_PER_THREAD = 16
SMALL_PARTS_BYTES = 3584  # the rest of either kernel's Shared; a static_assert holds it to this
MASK_BITS = 32  # a thread's scores of a tile, or its items in select.cuh
SHORT_SCORES = 16  # for each thread, of a short row in a batch that may have long ones
WIDE, NARROW = 512, 256  # threads: the quicker for one row, and the less work for each of many
FULL_SM = 1024  # threads of 64 registers, with which neither kernel spills
LENGTH_LOAD_NS = 430  # of DRAM's time that does not delay the lengths
MOST_PREFETCHED_VECTORS = 4096  # by one block; more would hold up its own first copies

GVR_CAPACITY = 6144
RUN = 128  # kRun in survivors.cuh
AMPLE_SURVIVORS = 8192  # more than is foreseen, for scores that are in no random order


@dataclass(frozen=True)
class Problem:
    rows: int
    width: int
    k: int
    score_bytes: int

    @property
    def per_vector(self) -> int:
        return VECTOR_BYTES // self.score_bytes

    def vectors_for(self, columns: float, threads: int) -> int:
        """Count a thread's vectors: a power of two that covers the columns, or fills a mask."""
        needed = math.ceil(columns / self.per_vector / threads)
        return min(1 << (needed - 1).bit_length(), MASK_BITS // self.per_vector)


@dataclass(frozen=True)
class GvrPlan:
    threads: int
    cluster: int
    blocks_per_sm: int  # whose registers fit
    shared_bytes: int


@dataclass(frozen=True)
class SampledPlan:
    problem: Problem
    threads: int
    cluster: int
    blocks_per_sm: int
    short_vectors: int  # a thread's share of a row that stays in registers
    tile_vectors: int = 0  # its share of a longer row's tile; 0 where the batch is too narrow
    stages: int = 0
    list_capacity: int = 0  # the survivors that a block has room for

    @property
    def shared_bytes(self) -> int:
        pipeline = self.stages * self.tile_vectors * VECTOR_BYTES * self.threads
        lists = self.cluster * self.list_capacity * CANDIDATE_BYTES
        bins = BINS_BYTES_PER_THREAD * self.threads
        return max(pipeline, 4 * self.problem.k) + lists + bins + SMALL_PARTS_BYTES

    @property
    def most_survivors(self) -> float:
        """Bound the scores that pass one block's threshold, for a full row in a random order.

        The bound lies four standard deviations beyond the margin of window.cuh's Sampling.
        """
        problem, threads = self.problem, self.threads
        share, winning = problem.width / self.cluster, problem.k / problem.width
        scores = share / threads
        scores /= math.ceil(scores / (self.tile_vectors * problem.per_vector))
        scores /= 4 if scores * winning > 1 else 1
        above = 1 - (1 - winning) ** scores
        for deviations, skew in ((4.5, 4), (4, 0)):
            spread = math.sqrt(threads * above * (1 - above))
            above = min(1, above + (deviations * spread + skew) / threads)
        return float(share * (1 - (1 - above) ** (1 / scores)))

    def prefetched_vectors(self, gpu: Gpu) -> tuple[int, int]:
        """Count what each block prefetches before the PDL wait, and after it.

        Before it, that is only a row's start, since the last launch may still need DRAM. After it
        DRAM would be idle while the lengths load, so little is lost if the rows are short.
        """
        blocks = self.problem.rows * self.cluster
        share = max(0, self.problem.width // self.problem.per_vector - 1) // self.cluster
        start = max(self.short_vectors * self.threads // self.cluster, 2 * WIDE)
        before = min(share, start) if blocks <= gpu.sms else 0
        idle = int(gpu.dram_gb_per_s * LENGTH_LOAD_NS) // (VECTOR_BYTES * blocks)
        return before, max(0, min(share, idle, MOST_PREFETCHED_VECTORS) - before)


def gvr_plan(gpu: Gpu, problem: Problem, cluster: int | Auto) -> GvrPlan:
    size = _cluster_size(gpu, problem, cluster)
    alone = problem.rows * size <= gpu.sms
    # One block on an SM leaves fewer rows in L2 at once, so more of a second read hits there.
    long = problem.width / size >= (16384 if alone else 65536)
    threads = FULL_SM if long else WIDE
    histograms, candidates = 2 * BINS_BYTES_PER_THREAD * threads, GVR_CAPACITY * CANDIDATE_BYTES
    return GvrPlan(threads, size, FULL_SM // threads, histograms + candidates + SMALL_PARTS_BYTES)


def sampled_plan(gpu: Gpu, problem: Problem, cluster: int | Auto) -> SampledPlan:
    size = _cluster_size(gpu, problem, cluster)
    alone = problem.rows * size <= gpu.sms
    threads = WIDE if alone or size > 1 else NARROW
    if problem.width <= (MASK_BITS if size == 1 else SHORT_SCORES) * threads:
        vectors = problem.vectors_for(problem.width, threads)
        light = threads == NARROW and vectors * problem.per_vector <= SHORT_SCORES  # 48 registers
        return SampledPlan(problem, threads, size, 5 if light else FULL_SM // threads, vectors)
    too_small = f"a block's {gpu.shared_per_block} bytes of shared memory are too few"
    plans = at_least_one(_streaming_plans(gpu, problem, size, alone), too_small)
    roomy = (plan for plan in plans if plan.list_capacity >= plan.most_survivors)
    return next(roomy, max(plans, key=lambda plan: plan.list_capacity / plan.most_survivors))


def _streaming_plans(gpu: Gpu, problem: Problem, size: int, alone: bool) -> Iterator[SampledPlan]:
    """Yield plans, the fastest first. The later ones have longer lists, or a larger sample."""
    layouts = [(WIDE, 1, 8), (WIDE, 1, 4)]  # threads, blocks on an SM, vectors of a tile
    if not alone:
        layouts.insert(0, (WIDE, 2, 4))
    if not alone and problem.width < 32768 and size == 1:
        layouts.insert(0, (NARROW, 3, 4))
    for threads, blocks, most_vectors in layouts:
        share = problem.width / size
        vectors = min(most_vectors, problem.vectors_for(share, threads))
        short_vectors = SHORT_SCORES // problem.per_vector
        one_tile = share <= vectors * problem.per_vector * threads
        for stages in (1,) if one_tile else (2, 1):
            plan = SampledPlan(problem, threads, size, blocks, short_vectors, vectors, stages)
            room = (shared_limit(gpu, blocks) - plan.shared_bytes) // CANDIDATE_BYTES
            wanted = max(AMPLE_SURVIVORS, size * (plan.most_survivors + RUN))
            total = min(room, wanted, MASK_BITS * threads)
            if total >= problem.k:
                yield replace(plan, list_capacity=int(total) // size // RUN * RUN)


def _cluster_size(gpu: Gpu, problem: Problem, asked: int | Auto) -> int:
    """By default, take the largest cluster that is worthwhile and leaves every block an SM."""
    require_sm80(gpu)
    if asked != "auto":
        if asked not in CLUSTERS:
            raise Unsupported(f"cluster is 1, 2, 4 or 8, not {asked}")
        if asked > 1:
            require_sm90(gpu, "clusters")
        return asked
    # Joining a cluster's results costs about what one block takes for 16K more columns.
    worth = (size for size in CLUSTERS[1:] if problem.width * (size - 1) / size > 16384)
    return max((size for size in worth if problem.rows <= gpu.clusters_at_once(size)), default=1)
