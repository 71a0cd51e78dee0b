"""What a kernel family or a test imports. Importing this loads neither torch nor CUDA."""

TYPE_CHECKING = False  # importing typing would take longer than all of this file
if TYPE_CHECKING:
    from mkbench.api.calls import bench, check
    from mkbench.api.result import Result, Wrong, load
    from mkbench.api.sweeps import run_sweep, search
    from mkbench.errors import BadInput, CannotJudge
    from mkbench.ops.lane import op
    from mkbench.peers.gather import gather_floor
    from mkbench.spec.buffers import InOut, Out, Scratch, Stamps
    from mkbench.spec.checks import close, same_bits, within
    from mkbench.spec.extend import extend
    from mkbench.spec.family import Family, Fixture, Lane, once_per_input
    from mkbench.spec.gpu import Gpu
    from mkbench.spec.pointers import Address, Pointers, Stream, Struct, TensorMap
    from mkbench.spec.selection import same_top_k
    from mkbench.spec.steps import Call, Extension, HostCall, Launch, Step, Unsupported
    from mkbench.spec.table import tuned
    from mkbench.spec.work import Work

__version__ = "0.1.0"

__all__ = [
    "Address",
    "BadInput",
    "Call",
    "CannotJudge",
    "Extension",
    "Family",
    "Fixture",
    "Gpu",
    "HostCall",
    "InOut",
    "Lane",
    "Launch",
    "Out",
    "Pointers",
    "Result",
    "Scratch",
    "Stamps",
    "Step",
    "Stream",
    "Struct",
    "TensorMap",
    "Unsupported",
    "Work",
    "Wrong",
    "bench",
    "check",
    "close",
    "extend",
    "gather_floor",
    "load",
    "once_per_input",
    "op",
    "run_sweep",
    "same_bits",
    "same_top_k",
    "search",
    "tuned",
    "within",
]

_HOMES = {
    **dict.fromkeys(("bench", "check"), "api.calls"),
    **dict.fromkeys(("Result", "Wrong", "load"), "api.result"),
    **dict.fromkeys(("run_sweep", "search"), "api.sweeps"),
    **dict.fromkeys(("BadInput", "CannotJudge"), "errors"),
    **dict.fromkeys(("InOut", "Out", "Scratch", "Stamps"), "spec.buffers"),
    **dict.fromkeys(("close", "same_bits", "within"), "spec.checks"),
    **dict.fromkeys(("Family", "Fixture", "Lane", "once_per_input"), "spec.family"),
    **dict.fromkeys(("Address", "Pointers", "Stream", "Struct", "TensorMap"), "spec.pointers"),
    **dict.fromkeys(("Call", "Extension", "HostCall", "Launch", "Step"), "spec.steps"),
    "Gpu": "spec.gpu",
    "Unsupported": "spec.steps",
    "Work": "spec.work",
    "extend": "spec.extend",
    "gather_floor": "peers.gather",
    "op": "ops.lane",
    "same_top_k": "spec.selection",
    "tuned": "spec.table",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports a name when it is first used, so that the command line starts without them."""
        if name in _HOMES:
            return getattr(__import__(f"mkbench.{_HOMES[name]}", fromlist=[name]), name)
        if name == "ops":
            return __import__("mkbench.ops").ops
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
