"""The description of a GPU that lanes plan for."""

from dataclasses import dataclass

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

    @property
    def capability(self) -> int:
        """90 for sm_90a."""
        return int(self.arch.removeprefix("sm_").rstrip("af"))


# What lanes are planned for when there is no card to ask. A real run reads the device instead.
NOMINAL = {
    gpu.arch: gpu
    for gpu in (
        Gpu("H100 (nominal)", "sm_90a", 132, 50 * MIB, 228 * KIB, 227 * KIB, 2048),
        Gpu("B200 (nominal)", "sm_100a", 148, 126 * MIB, 228 * KIB, 227 * KIB, 2048),
        Gpu("RTX 5090 (nominal)", "sm_120a", 170, 96 * MIB, 100 * KIB, 99 * KIB, 1536),
        Gpu("GB10 (nominal)", "sm_121a", 48, 24 * MIB, 100 * KIB, 99 * KIB, 1536),
    )
}
DEFAULT_ARCH = "sm_90a"
