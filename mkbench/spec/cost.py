"""The cost model with which a rule picks a launch plan for the knobs that are left to `auto`.

A family gives its terms and a table of their constants. The rest is here: what an SM has room for,
how long DRAM takes, and picking the cheapest plan or refusing. `mkbench fit` refits the constants.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from mkbench.spec.fitted import fitted_or
from mkbench.spec.gpu import KIB, Gpu
from mkbench.spec.steps import Unsupported

Auto = Literal["auto"]
Plan = TypeVar("Plan")
T = TypeVar("T")

WGMMA_ARCH = "sm_90a"


@dataclass(frozen=True)
class CostModel(Generic[Plan]):
    terms: Callable[[Gpu, Plan, Any], float]  # adds up a plan's time, given the constants
    constants: Any  # a frozen dataclass of numbers, none of them negative
    # Finds a recorded cell's plan, which is hashable, from its shape and its last launch's knobs.
    recorded_plan: Callable[[Gpu, dict[str, Any], dict[str, Any]], Plan]
    in_clocks: bool = True  # of an SM; otherwise the terms count microseconds

    def constants_for(self, gpu: Gpu) -> Any:
        return fitted_or(gpu.name, self.constants)

    def cheapest(
        self,
        gpu: Gpu,
        plans: Iterable[Plan],
        refusal: str = "the tile does not fit in an SM",
        rank: Callable[[Plan, float], Any] = lambda plan, cost: cost,
    ) -> Plan:
        """Return the first plan of the least cost, or of the least `rank(plan, cost)`."""
        candidates, constants = at_least_one(plans, refusal), self.constants_for(gpu)
        return min(candidates, key=lambda plan: rank(plan, self.terms(gpu, plan, constants)))


def at_least_one(candidates: Iterable[T], refusal: str) -> list[T]:
    """List the candidates, or refuse the cell if there are none."""
    if listed := list(candidates):
        return listed
    raise Unsupported(refusal)


def require_sm80(gpu: Gpu, wgmma: bool | Auto = False) -> None:
    """Refuse a GPU that lacks cp.async and bf16, or wgmma where a knob asks for it."""
    if gpu.capability < 80:
        raise Unsupported(f"cp.async and bf16 need sm_80 or later, and this is {gpu.arch}")
    if wgmma is True and gpu.arch != WGMMA_ARCH:
        raise Unsupported(f"only {WGMMA_ARCH} has wgmma, and this is {gpu.arch}")


def require_sm90(gpu: Gpu, feature: str) -> None:
    """Refuse a GPU that lacks PDL and `feature`."""
    if not gpu.has_pdl:
        raise Unsupported(f"{feature} and PDL need sm_90 or later, and this is {gpu.arch}")


def shared_limit(gpu: Gpu, blocks_per_sm: int) -> int:
    """Return the shared bytes that a block may have, where so many share an SM."""
    return min(gpu.shared_per_block, gpu.shared_per_sm // blocks_per_sm - gpu.shared_reserved)


def spreading_bytes(gpu: Gpu, blocks: int) -> int:
    """Return shared bytes to pad a block to. Or blocks crowd onto the first SMs to come free."""
    share = shared_limit(gpu, math.ceil(blocks / gpu.sms))
    return max(0, share // KIB - 1) * KIB if blocks > gpu.sms else 0


def register_limit(gpu: Gpu, threads_per_sm: int) -> int:
    """Return a thread's registers. Each of four schedulers gives them to whole warps, in eights."""
    return gpu.registers_per_sm // (128 * math.ceil(threads_per_sm / 128)) // 8 * 8


def resident_blocks(gpu: Gpu, cluster: int = 1) -> int:
    """Count the blocks in a wave that has an SM for each, in clusters of this size."""
    return gpu.sms if cluster == 1 else cluster * gpu.clusters_at_once(cluster)


def dram_clocks(gpu: Gpu, nbytes: float) -> float:
    """Return the SM clocks in which DRAM delivers so many bytes at its peak rate."""
    return nbytes / gpu.dram_gb_per_s * gpu.sm_mhz / 1000


def soft_max(*limits: float, sharpness: int) -> float:
    """Combine limits that overlap in time. Those near each other give more than the largest."""
    return float(sum(limit**sharpness for limit in limits) ** (1 / sharpness))
