"""Shows what Nsight Compute counted, kernel by kernel."""

from collections.abc import Iterator

from mkbench.record.types import KernelProfile, Record
from mkbench.report.kernel_names import ShortNames
from mkbench.report.page import Page, figure
from mkbench.spec.sweep import shape_text

MAIN_STALLS = 5  # the largest are listed, and the barrier stall wherever it ranks
_ABSENT = "not counted on this GPU"
_WAITS_FOR = {
    "barrier": "the rest of its block, at a barrier",
    "branch_resolving": "a branch's target",
    "dispatch_stall": "the dispatcher",
    "drain": "its last stores, before it exits",
    "gmma": "a wgmma",
    "imc_miss": "the constant cache",
    "lg_throttle": "room in the queue of local and global accesses",
    "long_scoreboard": "a load from global or local memory",
    "math_pipe_throttle": "a busy arithmetic pipe",
    "membar": "a memory fence",
    "mio_throttle": "room in the queue of shared-memory and special instructions",
    "no_instruction": "its next instruction to be fetched",
    "not_selected": "its turn; another warp was issued",
    "short_scoreboard": "shared memory, a shuffle or a special function",
    "sleeping": "the end of a sleep or a yield",
    "tex_throttle": "room in the texture queue",
    "wait": "an instruction's fixed latency",
}


def show_profiles(out: Page, record: Record) -> None:
    short = ShortNames()
    for each in record.profiles:
        out.heading(f"{short(each.kernel)}, of {each.variant} at {shape_text(each.shape)}")
        out.table(["counter", "value"], _counters(each), left=2)
        if total := sum(each.stalls.values()):
            out.line()
            header = ["stall", "a warp waits for", "cycles", "share"]
            ranked = sorted(each.stalls.items(), key=lambda stall: -stall[1])
            rows = (
                [name, _WAITS_FOR.get(name, ""), figure(cycles), figure(cycles / total, ".1%")]
                for rank, (name, cycles) in enumerate(ranked)
                if rank < MAIN_STALLS or name == "barrier"
            )
            out.table(header, rows, left=2)
    if record.profiles:
        out.line()
        out.note("cycles: a warp's, for each instruction that it issues. share: of all its stalls.")
        out.note("Each kernel ran by itself, on empty caches.")


def _counters(profile: KernelProfile) -> Iterator[tuple[str, str]]:
    def row(name: str, **forms: str) -> tuple[str, str]:
        values = ((getattr(profile, field), form) for field, form in forms.items())
        return name, ", ".join(form.format(v) for v, form in values if v is not None) or _ABSENT

    yield row("duration", duration_us="{:.2f} us")
    yield row("DRAM", dram_gb_per_s="{:.0f} GB/s", dram_percent="{:.1f}% of its peak")
    achieved, possible = "{:.1f}% achieved", "{:.1f}% possible"
    yield row("occupancy", occupancy_percent=achieved, possible_occupancy_percent=possible)
    if limits := profile.block_limits:
        most = min(limits.values())
        causes = " and ".join(name for name, blocks in limits.items() if blocks == most)
        yield "blocks on an SM", f"at most {most:g}, limited by {causes.replace('_', ' ')}"
    loaded, stored = "{:,.0f} bytes loaded", "{:,.0f} stored"
    yield row("local memory", local_load_bytes=loaded, local_store_bytes=stored)
