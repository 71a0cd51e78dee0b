"""What the machine has: its GPU, and the optional software that some records use."""

import os
import re
import subprocess
from importlib.util import find_spec


def short_name(model: str) -> str:
    """Shorten a GPU's name to its model number, as in h100 for NVIDIA H100 80GB HBM3."""
    words = [w for w in re.findall("[a-z0-9]+", model.lower()) if w not in ("nvidia", "geforce")]
    last = next((index for index, word in enumerate(words) if not word.isalpha()), len(words))
    return "".join(words[: last + 1])


def card_at_hand() -> str | None:
    """Ask nvidia-smi for the first visible GPU, which leaves no CUDA context on it."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    query = ["nvidia-smi", f"--id={first}", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return short_name(subprocess.check_output(query, text=True))
    except (OSError, subprocess.CalledProcessError):
        return None


def has_humming() -> bool:
    return find_spec("humming") is not None
