"""Keeps the constants of a cost model that `mkbench fit --save` found for one model of GPU."""

import hashlib
import math
import os
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec

from mkbench.errors import BadInput
from mkbench.files import first_bytes, write_whole

MAX_BYTES = 1 << 20


class _Stored(msgspec.Struct):
    family: str
    gpu: str
    constants: dict[str, float]


def fitted_folder() -> Path:
    if chosen := os.environ.get("MKBENCH_FITTED"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "mkbench" / "fitted"


def fitted_path(gpu_name: str, shipped: Any) -> Path:
    """The name depends on the shipped constants, so a release that changes them starts afresh."""
    digest = hashlib.sha256(repr((gpu_name, asdict(shipped))).encode()).hexdigest()
    card = re.sub(r"[^a-z0-9]+", "-", gpu_name.lower())[:60].strip("-")
    return fitted_folder() / f"{card}-{digest[:12]}.json"


def save_fitted(path: Path, family: str, gpu_name: str, constants: dict[str, float]) -> None:
    write_whole(
        path, msgspec.json.format(msgspec.json.encode(_Stored(family, gpu_name, constants)))
    )


def fitted_or(gpu_name: str, shipped: Any) -> Any:
    """Gives the constants that were saved for this model of GPU, or else the shipped ones."""
    if not (text := first_bytes(path := fitted_path(gpu_name, shipped), MAX_BYTES)):
        return shipped
    advice = "delete it, and run `mkbench fit --save` again"
    try:
        constants = msgspec.json.decode(text, type=_Stored).constants
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is damaged: {error}; {advice}") from None
    if {*constants} != {*asdict(shipped)} or not all(0 <= v < math.inf for v in constants.values()):
        raise BadInput(f"{path} must have the model's own constants, none negative; {advice}")
    return replace(shipped, **constants)
