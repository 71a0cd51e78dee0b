"""Shortens kernel names to fit a table."""

import re
from collections import Counter

WIDTH = 32
_LOOKED_AT = 1000  # the function's own name comes before its arguments


class ShortNames:
    """Shortens names, and numbers those that would look alike, the same way in every table."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._seen: Counter[str] = Counter()

    def __call__(self, name: str | None) -> str:
        if name is None:
            return "-"
        if name not in self._given:
            short = _shortened(name)
            self._seen[short] += 1
            self._given[name] = f"{short} #{n}" if (n := self._seen[short]) > 1 else short
        return self._given[name]


def _shortened(name: str) -> str:
    """Drop the return type, the arguments and the namespaces, and then the middle."""
    if len(name) <= WIDTH:
        return name
    text = name[:_LOOKED_AT].removeprefix("void ").replace("(anonymous namespace)::", "")
    found = re.match(r"(?:\w+::)*([\w:]+)(<(?:\w+::)*(\w*))?", text)
    if found and text[found.end(1) :][:1] in ("", "<", "("):
        # Some libraries call every kernel the same, and tell them apart by a template argument.
        generic = re.fullmatch(r"Kernel\d*|device_kernel", found[1])
        text = found[3] if generic and found[3] else found[1]
    return text if len(text) <= WIDTH else f"{text[: WIDTH - 10]}..{text[-8:]}"
