"""The magnitudes that `exact --magnitudes` tries: every decade, and then those near each edge."""

import math
from decimal import Decimal

from mkbench.errors import BadInput

DEFAULT_SPAN = (1e-30, 1e30)
LIMITS = (1e-100, 1e100)  # so that a reference can still square them in float64
_PER_DECADE = 90  # the numbers of two significant digits, from 1.0 to 9.9


def span_of(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        low = high = math.nan
    if not LIMITS[0] <= low <= high <= LIMITS[1]:
        limits = " to ".join(map(magnitude_text, LIMITS))
        raise BadInput(f"--span: it must be LOW:HIGH, as in 1e-3:6e4, with both from {limits}")
    return low, high


def ladder(span: tuple[float, ...], least: float, most: float) -> list[float]:
    """Lists the span's ends and the decades within, as far as they lie in `least` to `most`."""
    low = span[0] if span[0] >= least else _value(_step_above(least))
    high = span[1] if span[1] <= most else _value(_step_below(most))
    if low > high:
        return []
    steps = range(_step_above(low), _step_below(high) + 1)
    return sorted({low, high, *(_value(step) for step in steps if step % _PER_DECADE == 0)})


def between(low: float, high: float) -> float | None:
    """Picks the middle one of the two-digit magnitudes that lie strictly between the two."""
    first, last = _step_below(low) + 1, _step_above(high) - 1
    return _value((first + last) // 2) if first <= last else None


def magnitude_text(value: float, digits: int = 6) -> str:
    """Writes a magnitude briefly, as in 6.5e4 and 1e-30."""
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -2 <= int(exponent) <= 2:
        return f"{float(f'{mantissa}e{exponent}'):g}"
    return f"{float(mantissa):g}e{int(exponent)}"


def _step_below(value: float) -> int:
    """Steps count the numbers of two significant digits, with 1.0 as step 0."""
    exact = Decimal(repr(value))
    return exact.adjusted() * _PER_DECADE + int(exact.scaleb(1 - exact.adjusted())) - 10


def _step_above(value: float) -> int:
    step = _step_below(value)
    return step + (_value(step) < value)


def _value(step: int) -> float:
    exponent, digits = divmod(step, _PER_DECADE)
    return float(f"{digits + 10}e{exponent - 1}")
