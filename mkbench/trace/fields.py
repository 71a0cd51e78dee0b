"""Parses the timestamps and ids of trace events, with a fast path for their usual forms."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from msgspec import Raw

MAX_NS = 45 * 10**17  # as an epoch time, the year 2112; the difference of two fits an int64
_MAX_ID = 1 << 63
_ID = re.compile(r"\s*(?:(?:stream|gpu|device)\s*)?(-?\d{1,18}|0x[0-9a-f]{1,15})\b", re.IGNORECASE)
_USUAL_TIMES = re.compile(rb"(?:[1-3]?[0-9]{1,15}\.[0-9]{3},)+")  # each is below MAX_NS


def nanoseconds(microseconds: Sequence[Raw]) -> Sequence[int | None]:
    """Parse timestamps, which are in microseconds whatever `displayTimeUnit` says, into ns."""
    text = b",".join(microseconds)
    if _USUAL_TIMES.fullmatch(text + b","):
        found: list[int] = np.fromstring(text.replace(b".", b""), np.int64, sep=",").tolist()
        return found
    return [*map(_nanoseconds, microseconds)]


def _nanoseconds(microseconds: Raw) -> int | None:
    try:
        exact = Decimal(bytes(microseconds).strip(b'"').decode())
        found = round(exact * 1000) if exact.adjusted() < 20 else MAX_NS
    except (ArithmeticError, ValueError):  # no number, an infinity or NaN
        return None
    return found if abs(found) < MAX_NS else None


def ids(values: Sequence[Any], otherwise: Sequence[Any] = ()) -> Sequence[int | None]:
    """Parse ids. Where a value is no id, try the one at the same index of `otherwise`."""
    if set(map(type, values)) == {int} and max(map(abs, values)) < _MAX_ID:
        return values
    found = [*map(id_of, values)]
    for place, other in enumerate(otherwise):
        if found[place] is None:
            found[place] = id_of(other)
    return found


def id_of(value: object) -> int | None:
    if type(value) is int:
        return value if abs(value) < _MAX_ID else None
    if isinstance(value, str | Decimal) and (match := _ID.match(str(value))):
        return int(match[1], 16 if "x" in match[1].lower() else 10)
    return None
