"""The description of a GPU that lanes plan for."""

import re
from dataclasses import asdict, dataclass, replace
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
    from_ptx: bool = False  # `arch` is older than the card, whose driver compiles the kernels' PTX

    @property
    def capability(self) -> int:
        """Gives the compute capability as one number, such as 90 for sm_90a."""
        return int(self.arch.removeprefix("sm_").rstrip("af"))

    @property
    def target(self) -> str:
        """Gives what kernels are compiled to, such as sm_90a or compute_80."""
        return self.arch.replace("sm_", "compute_") if self.from_ptx else self.arch

    @property
    def has_pdl(self) -> bool:
        return self.capability >= 90

    @property
    def has_clusters(self) -> bool:
        return self.capability >= 90

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self) | {"cluster_counts": list(self.cluster_counts)}
        return {name: value for name, value in fields.items() if name != "from_ptx" or value}

    def clusters_at_once(self, size: int) -> int:
        """Counts the clusters that fit at an SM for each block. None can span two GPCs."""
        if size > 1 and not self.has_clusters:
            return 0
        if 0 <= size - 2 < len(self.cluster_counts):
            return self.cluster_counts[size - 2]
        return (self.sms if size <= 2 else self.sms * 7 // 8) // size


def _card(
    name: str,
    capability: int,
    shared_kib: int,
    threads: int,
    sms: int,
    l2_mib: int,
    mhz: int,
    gb_per_s: int,
) -> Gpu:
    reserved = KIB if capability >= 80 else 0
    shared = shared_kib * KIB
    sizes = (sms, l2_mib * MIB, shared, shared - reserved, threads, Gpu.registers_per_sm, reserved)
    return Gpu(f"{name} (nominal)", f"sm_{capability}", *sizes, sm_mhz=mhz, dram_gb_per_s=gb_per_s)


# What lanes are planned for when there is no card to ask. A real run reads the device instead.
# An SM's shared KiB and threads hold for every GPU of a capability. The SMs, MiB of L2, MHz and
# GB/s are those of the card that is named.
CARDS = {
    gpu.capability: gpu
    for gpu in (
        _card("T4", 75, 64, 1024, 40, 4, 1590, 320),
        _card("A100", 80, 164, 2048, 108, 40, 1410, 2039),
        _card("RTX 3090", 86, 100, 1536, 82, 6, 1695, 936),
        _card("Jetson AGX Orin", 87, 164, 1536, 16, 4, 1300, 205),
        _card("RTX 4090", 89, 100, 1536, 128, 72, 2520, 1008),
        _card("H100", 90, 228, 2048, 132, 50, 1980, 3352),
        _card("B200", 100, 228, 2048, 148, 126, 1965, 7672),
        _card("B300", 103, 228, 2048, 148, 126, 2032, 7672),
        _card("Jetson AGX Thor", 110, 228, 1536, 20, 32, 1575, 273),
        _card("RTX 5090", 120, 100, 1536, 170, 96, 2407, 1792),
        _card("GB10", 121, 100, 1536, 48, 24, 2418, 273),
    )
}
CARDS[88] = replace(CARDS[86], arch="sm_88")  # NVIDIA gives it the limits of sm_86
_ORIN, _THOR, _GB10 = 87, 110, 121
_FASTEST_GB_PER_S = 8000


def nominal(arch: str) -> Gpu:
    """Describes the usual card of an architecture, such as sm_86 or sm_100f."""
    if not (parts := re.fullmatch(r"sm_([1-9][0-9]{1,2})([af]?)", arch)):
        raise ValueError(f"{arch[:60]!r} is not an architecture such as sm_90a")
    capability, suffix = int(parts[1]), parts[2]
    if capability not in CARDS:
        known = ", ".join(f"sm_{each}" for each in sorted(CARDS))
        raise ValueError(f"the limits of {arch} are not known, only those of {known}")
    if capability < (first := {"": 0, "a": 90, "f": 100}[suffix]):
        raise ValueError(f"there is no {arch}: the suffix {suffix} begins with sm_{first}{suffix}")
    return replace(CARDS[capability], arch=arch)


def as_older(gpu: Gpu, arch: str) -> Gpu:
    """Describes a card as if it had an older architecture's instructions and limits of an SM."""
    older = nominal(arch)
    if not arch[-1].isdigit() or older.capability > gpu.capability:
        raise ValueError(
            f"PTX for {arch} does not run on {gpu.arch}; name an older one, with no suffix"
        )
    limits = ("shared_per_sm", "shared_per_block", "threads_per_sm")
    lesser: dict[str, Any] = {k: min(getattr(gpu, k), getattr(older, k)) for k in limits}
    counts = gpu.cluster_counts if older.has_clusters else ()
    name = f"{gpu.name} as {arch}"
    return replace(gpu, name=name, arch=arch, cluster_counts=counts, from_ptx=True, **lesser)


def peak_gb_per_s(capability: int, memory_khz: int, bus_bits: int) -> int:
    """Works out DRAM's peak rate, in whole GB/s, from what the driver reports.

    It bounds how quick a kernel can be, so where the driver cannot be believed it errs high.
    """
    # A bus moves its width twice in each clock, but GB10 reports its transfers as its clock.
    transfers = 1 if capability == _GB10 else 2
    reported = transfers * memory_khz * bus_bits // 8_000_000
    if capability in (_ORIN, _THOR, _GB10):  # Orin reports an SM's clock, and Thor may report 0
        return max(reported, CARDS[capability].dram_gb_per_s)
    return reported or _FASTEST_GB_PER_S


# The architectures that the shipped kernels are built for, and so `mkbench build`'s default.
NOMINAL = {arch: nominal(arch) for arch in ("sm_90a", "sm_100a", "sm_120a", "sm_121a")}
DEFAULT_ARCH = "sm_90a"
