"""The description of a GPU that lanes plan for."""

from dataclasses import asdict, dataclass
from typing import Any

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: str  # the compiler's target, such as sm_90a
    sms: int
    l2_bytes: int
    shared_per_sm: int  # bytes, of which the driver keeps `shared_reserved` for each block
    shared_per_block: int
    threads_per_sm: int
    registers_per_sm: int = 65536
    shared_reserved: int = KIB
    sm_mhz: int = 2000  # the highest clock
    dram_gb_per_s: int = 3000  # the bus's peak
    # How many clusters of 2, 3, ... blocks run at once with an SM for each block, if that is known.
    cluster_counts: tuple[int, ...] = ()

    @property
    def capability(self) -> int:
        """Gives the compute capability as one number, such as 90 for sm_90a."""
        return int(self.arch.removeprefix("sm_").rstrip("af"))

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"cluster_counts": list(self.cluster_counts)}

    def clusters_at_once(self, size: int) -> int:
        """Counts the clusters that fit at an SM for each block. None can span two GPCs."""
        if 0 <= size - 2 < len(self.cluster_counts):
            return self.cluster_counts[size - 2]
        return (self.sms if size <= 2 else self.sms * 7 // 8) // size


def _nominal(name: str, arch: str, sms: int, l2_mib: int, mhz: int, gb_per_s: int) -> Gpu:
    shared, threads = (100 * KIB, 1536) if arch.startswith("sm_12") else (228 * KIB, 2048)
    sizes = (sms, l2_mib * MIB, shared, shared - KIB, threads)
    return Gpu(f"{name} (nominal)", arch, *sizes, sm_mhz=mhz, dram_gb_per_s=gb_per_s)


# What lanes are planned for when there is no card to ask. A real run reads the device instead.
NOMINAL = {
    gpu.arch: gpu
    for gpu in (
        _nominal("H100", "sm_90a", 132, 50, 1980, 3352),
        _nominal("B200", "sm_100a", 148, 126, 1965, 7672),
        _nominal("RTX 5090", "sm_120a", 170, 96, 2407, 1792),
        _nominal("GB10", "sm_121a", 48, 24, 2418, 273),
    )
}
DEFAULT_ARCH = "sm_90a"
