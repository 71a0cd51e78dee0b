"""Why a problem of someone's set cannot be judged. A cell's detail begins with one of these."""

RANDOM = "the problem draws random numbers"
STATEFUL = "the problem gives another answer each time that it is called"
ZERO = "the problem's output is zero, or only rounding error"
CONSTANT = "the problem's output ignores its input"
NAN = "the problem's output is all NaN"
SHAPELESS = "the shape of the problem's output depends on its data"
LOOSE = "the problem's own tolerance passes zeros"
BROKEN = "the problem cannot be run"
TOO_LARGE = "the problem does not fit in memory with the copies that checking takes"
_NO_MEMORY = ("MemoryError", "out of memory", "can't allocate memory", "ALLOC_FAILED")

NAMES = {  # as --json gives them
    RANDOM: "random",
    STATEFUL: "stateful",
    ZERO: "zero",
    CONSTANT: "constant",
    NAN: "nan",
    SHAPELESS: "shapeless",
    LOOSE: "loose",
    BROKEN: "broken",
    TOO_LARGE: "too_large",
}


def flaw_in(detail: str | None) -> str | None:
    return next((each for each in NAMES if (detail or "").startswith(each)), None)


def lacks_memory(detail: str) -> bool:
    return any(words in detail for words in _NO_MEMORY)
