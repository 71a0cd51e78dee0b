"""What a lane gave at one magnitude of its activations."""

from typing import NamedTuple

RIGHT, WRONG, ERROR = "right", "wrong", "error"
UNSUPPORTED, UNJUDGED = "unsupported", "not judged"
NAN, INFINITY, ZEROS, INEXACT, MISBEHAVES = "NaN", "infinity", "zeros", "inexact", "misbehaves"
OVERFLOWS, UNDERFLOWS, REFUSED = "answer overflows", "answer underflows", "reference refuses"
PASSES_ZEROS, PASSES_NAN = "check passes zeros", "check passes NaN"
DROWNED = "activations drowned"

KINDS = {  # of each outcome
    **{each: each for each in (RIGHT, ERROR, UNSUPPORTED)},
    **dict.fromkeys((NAN, INFINITY, ZEROS, INEXACT, MISBEHAVES), WRONG),
    **dict.fromkeys((OVERFLOWS, UNDERFLOWS, REFUSED, PASSES_ZEROS, PASSES_NAN, DROWNED), UNJUDGED),
}


class Point(NamedTuple):
    """A tuple, since a record holds some eighty for each cell."""

    magnitude: float
    outcome: str
    nmse: float | None = None  # sum((got - want)^2) / sum(want^2), where that is a number

    @property
    def kind(self) -> str:
        return KINDS[self.outcome]

    @property
    def failed(self) -> bool:
        return self.kind in (WRONG, ERROR)
