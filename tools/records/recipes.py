"""The table of records: what each is called, and the mkbench command that makes it."""

from dataclasses import dataclass
from pathlib import Path

# A race may be lost (exit 1) or stay undecided (exit 3). That is a result, and the docs show it.
ANY_VERDICT = (0, 1, 3)
OPERATORS = ("w4a8", "gemv", "topk", "gguf", "moe", "qsa")  # each has a sweep op-NAME
# The portable paths, each on a part of a sweep whose own record has Hopper's path.
PORTABLE_ARCH = "sm_89"  # of those that they are for, it has the least shared memory
PORTABLE = dict(
    w4a8="ksr --lane v2 --set ksr=auto --shape n=4096,k=4096 --regime chain",
    gemv="nvfp4-gemv --lane fast --regime chain",
    gemm="nvfp4-gemm --lane dispatch --shape n=4096 --regime chain",
    topk="topk --lane sampled --shape n=65536 --regime single",
    gguf="prefill-4bit --shape format=Q4_K",
    moe="moe-4bit --shape format=Q4_K",
    qsa="qsa --lane chain --shape rows=1 --regime chain",
)


@dataclass(frozen=True)
class Recipe:
    name: str
    command: str  # the arguments of mkbench, with the sweep as the second word
    exit_codes: tuple[int, ...] = ANY_VERDICT
    program: str | None = None  # of the CUDA toolkit, without which the command cannot run
    builders: int = 1  # processes that share out the compiling of its sweep, by shapes
    arch: str | None = None  # an older one, for which the card stands in

    @property
    def words(self) -> list[str]:
        return self.command.split()

    @property
    def sweep(self) -> str | None:
        """The shipped sweep that the command runs, if it runs one."""
        return None if self.words[0] == "doctor" else self.words[1]

    @property
    def resumable(self) -> bool:
        return self.words[0] in ("sweep", "tune", "exact", "stamps", "steps")

    @property
    def environment(self) -> dict[str, str]:
        return {"MKBENCH_ARCH": self.arch} if self.arch else {}

    @property
    def as_typed(self) -> str:
        settings = (f"{name}={value}" for name, value in self.environment.items())
        return " ".join([*settings, "mkbench", self.command])

    def option(self, flag: str) -> str | None:
        """The value that the command gives this flag."""
        return self.words[self.words.index(flag) + 1] if flag in self.words else None

    def path(self, folder: Path, card: str) -> Path:
        return folder / f"{self.name}-{card}.jsonl"


# The most important come first, so that a run which is cut short has made the headline's figures.
_TABLE = (
    Recipe("peers", "sweep peers", builders=2),
    Recipe("ksr", "sweep ksr", builders=2),
    Recipe("w4a8-8b", "sweep w4a8-8b", (0,)),
    Recipe("decode", "sweep decode"),
    Recipe("decode-sizes", "sweep decode-sizes"),
    Recipe("decode-steps", "steps decode", (0,)),
    Recipe("topk", "sweep topk", builders=3),
    Recipe("nvfp4-gemv", "sweep nvfp4-gemv"),
    Recipe("nvfp4-gemm", "sweep nvfp4-gemm"),
    Recipe("prefill", "sweep prefill", builders=6),
    Recipe("moe", "sweep moe --set tile_m=null", builders=3),
    Recipe("gguf-decode", "sweep gguf-decode", builders=2),
    Recipe("sparse-attention", "sweep sparse-attention"),
    Recipe("qsa-score", "sweep qsa-score"),
    Recipe("qsa", "sweep qsa"),
    Recipe("prefill-magnitudes", "exact prefill --magnitudes --shape 512:4096:4096:Q6_K", (0,)),
    Recipe("calibration", "doctor --calibrate --pairs 100", (0, 3)),
    Recipe("unseen", "tune unseen --max-geomean 4% --max-worst 15%", builders=3),
    Recipe("overlap", "overlap overlap", (0,)),
    Recipe("ksr-stamps", "stamps ksr", (0,)),
    Recipe("topk-hard", "sweep topk-hard", (0,)),
    Recipe("profile", "profile ksr --shape 8:4096:4096", (0,), program="ncu"),
    Recipe("qsa-pool", "sweep qsa-pool"),
    Recipe("sparse-mask", "sweep sparse-mask"),
    Recipe("prefill-small", "sweep prefill-small", builders=2),
    Recipe("prefill-4bit", "sweep prefill-4bit"),
    Recipe("moe-4bit", "sweep moe-4bit"),
    Recipe("nvfp4-dispatch", "tune nvfp4-dispatch --shape m=8,32,64,65,256,1024 --max-geomean 5%"),
    *(Recipe(f"op-{each}", f"sweep op-{each}") for each in OPERATORS),
    *(Recipe(f"portable-{k}", f"sweep {v}", arch=PORTABLE_ARCH) for k, v in PORTABLE.items()),
)
RECIPES = {recipe.name: recipe for recipe in _TABLE}
