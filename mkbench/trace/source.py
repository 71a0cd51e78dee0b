"""Streams the events out of a Chrome trace file, and repairs profilers' invalid JSON."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import ijson
import numpy as np
from msgspec import UNSET

from mkbench.errors import BadInput
from mkbench.trace.events import Event, Parser

MAX_BYTES = 4 << 30  # once unpacked
MAX_STRETCH = 32 << 20  # from one event to the next; the parser is quadratic in a token's length
MAX_DEPTH = 8000  # and in the depth of nesting
_PIECE = 1 << 16
_BEST_DEFLATE = 1032  # no gzip file unpacks to more times its size
_MAX_DIGITS = 400  # ijson crashes on an integer that is too long for Python's int()

_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_EVENT_LIST = re.compile(rb'"traceEvents" *: *\[')
_LAST_GAP = re.compile(rb".*\} *(,) *\{", re.DOTALL)
_NOT_FINITE = re.compile(rb'": *-?(?:nan|NaN|inf|Infinity)(?= *(?:[,}]|$))')
_ESCAPE = re.compile(
    rb'\\(?:(?P<valid>["\\/bfnrt]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}'
    rb"|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
    rb"|(?P<lone_surrogate>u[0-9a-fA-F]{4}))?"
)


def trace_events(path: Path) -> Iterator[list[Event]]:
    """Yield the file's events in batches, in their order."""
    try:
        with path.open("rb") as file:
            yield from _Events(_unpacked(file, path))
        return
    except BadInput as error:
        cause = str(error)
    except EOFError:
        cause = "damaged: the gzip stream is cut short"
    except (gzip.BadGzipFile, zlib.error) as error:
        cause = f"damaged: the gzip stream is corrupt ({error})"
    except OSError as error:
        cause = str(error.strerror)
    except ArithmeticError:
        cause = "damaged: a number is out of range"
    except ijson.JSONError as error:
        cause = "damaged: " + _json_error_text(error)
    raise BadInput(f"{path}: {cause}")


def _json_error_text(error: Exception) -> str:
    said = error.args[0]
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    first, *context = text.split("\n")
    if "premature EOF" in first:
        return "the JSON is cut short"
    near = " ".join(context[0].split()) if context else ""
    return f"not valid JSON ({first.rstrip('.')})" + (f" near `{near}`" if near else "")


def _unpacked(file: io.BufferedReader, path: Path) -> io.BufferedReader:
    size = path.stat().st_size
    _check_size(size)
    if not file.peek(2).startswith(b"\x1f\x8b"):
        return file
    # Unpacking alone is many times quicker than parsing, so a refusal need not wait for that.
    if file.seekable() and size * _BEST_DEFLATE > MAX_BYTES:
        with gzip.open(file) as trial:
            while trial.read(1 << 20):
                _check_size(trial.tell())
        file.seek(0)
    return cast(io.BufferedReader, gzip.open(file))


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"over the limit of {MAX_BYTES >> 30} GiB for an unpacked trace")


class _Events:
    """Reads the text in pieces, repairs each, and yields the events that the parser finds."""

    def __init__(self, file: io.BufferedReader) -> None:
        wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if wide else "utf-8-sig"
        self._text = io.TextIOWrapper(file, encoding, "replace", newline="")
        self._size = self._stretch = self._depth = 0  # the last two since the latest event
        self._held = b""
        while not self._held and (piece := self._next_piece()):
            self._held = piece.lstrip()
        if not self._held.startswith((b"[", b"{")):
            raise BadInput(f"not a trace: it is {'not JSON' if self._held else 'empty'}")
        self._bare = self._has_list = self._held.startswith(b"[")

    def __iter__(self) -> Iterator[list[Event]]:
        parser = Parser("item" if self._bare else "traceEvents.item")
        items = found = False
        for piece in self._pieces():
            events = parser.whole_events(piece)
            if not events:
                piece = self._checked(piece)
                events = parser.whole_events(piece) or parser.feed(piece)
            if events:
                self._stretch = self._depth = 0
                items = True
                events = [each for each in events if each.ph is not UNSET or each.ts]
                found = found or bool(events)
                yield events
        parser.close()
        if not found and (items or not self._has_list):
            lacks = "events with `ph` or `ts`" if items else "`traceEvents` list"
            raise BadInput(f"not a profiler trace: it has no {lacks}")

    def _pieces(self) -> Iterator[bytes]:
        """Yield pieces that each end before a comma, since nothing to repair can straddle one.

        A comma that seems to stand between two events is preferred.
        """
        parts = [self._held]
        while piece := self._next_piece():
            between = _LAST_GAP.match(piece)
            if (cut := between.start(1) if between else piece.rfind(b",")) >= 0:
                yield b"".join([*parts, piece[:cut]])
                parts = [piece[cut:]]
            else:
                parts.append(piece)
        rest = b"".join(parts).rstrip()
        # The format lets a bare array go without its closing bracket.
        yield rest.removesuffix(b",") + b"]" if self._bare and rest.endswith((b"}", b",")) else rest

    def _next_piece(self) -> bytes:
        piece = self._text.read(_PIECE).encode()
        self._size += len(piece)
        self._stretch += len(piece)
        _check_size(self._size)
        if self._stretch > MAX_STRETCH:
            raise BadInput(f"over the limit of {MAX_STRETCH >> 20} MiB without a trace event")
        return piece.translate(_CONTROLS_TO_SPACES)

    def _checked(self, piece: bytes) -> bytes:
        if steps := piece.translate(_BRACKET_STEPS, _NOT_BRACKETS):
            depths = self._depth + np.frombuffer(steps, np.int8).cumsum()
            if depths.max() > MAX_DEPTH:
                raise BadInput(f"over the limit of {MAX_DEPTH:,} levels of nesting")
            self._depth = max(0, int(depths[-1]))
        self._has_list = self._has_list or bool(_EVENT_LIST.search(piece))
        return _repaired(piece)


def _repaired(piece: bytes) -> bytes:
    if b"\\" in piece:
        piece = _ESCAPE.sub(_repaired_escape, piece)
    if b"0" * _MAX_DIGITS in piece.translate(_DIGITS_TO_ZERO):
        piece = re.sub(rb"[0-9]+", lambda digits: digits[0][:_MAX_DIGITS], piece)
    if any(word in piece for word in (b"nan", b"NaN", b"inf", b"Infinity")):
        piece = _NOT_FINITE.sub(b'":null', piece)
    return piece


def _repaired_escape(escape: re.Match[bytes]) -> bytes:
    """Repair an escape. A backslash that escapes nothing, as in a Windows path, is literal."""
    return escape[0] if escape["valid"] else rb"\ufffd" if escape["lone_surrogate"] else rb"\\"
