"""Which commit a record belongs to."""

import os
import subprocess
from pathlib import Path
from typing import Any


def git_state(folder: Path) -> dict[str, Any]:
    """Of the checkout that tracks the family, and not of one that an installed copy lies within."""
    if _git(folder, "ls-files", "--", ".") and (commit := _git(folder, "rev-parse", "HEAD")):
        # New or rewritten records do not change what is measured.
        changes = _git(folder, "status", "--porcelain", "--", ":/", ":(top,exclude)*.jsonl")
        return {"commit": commit, "dirty": bool(changes)}
    return {"commit": os.environ.get("MKBENCH_COMMIT") or None, "dirty": None}


def _git(folder: Path, *args: str) -> str | None:
    command = ["git", "--no-optional-locks", *args]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
