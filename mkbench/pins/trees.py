"""Writes out the files of one commit: a pin's, or one of the checkout that holds a family.

Only git's objects are cached. The files are written anew for each run, so an edit cannot linger.
"""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from mkbench.errors import BadInput
from mkbench.paths import cache_folder
from mkbench.pins.clone import Clone, naming_the_pin
from mkbench.pins.git import TIMEOUT_S, GitFailed, git
from mkbench.pins.pin import Pin

MAX_TREE_BYTES = 4 << 30


def export_pin(pin: Pin, to: Path, timeout_s: float = TIMEOUT_S) -> None:
    key = hashlib.sha256(json.dumps([pin.repo, pin.sha, pin.paths]).encode()).hexdigest()
    clone = Clone(pin, cache_folder() / "pins" / f"{key[:32]}.git", timeout_s)
    with naming_the_pin(pin):
        clone.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(clone.folder.with_suffix(".lock")):
            with suppress(GitFailed):  # absent, damaged, or left half made
                return _check_out(clone, to)
            shutil.rmtree(clone.folder, ignore_errors=True)
            clone.create()
            clone.fetch_commit(pin.sha, shallow=True)
            patterns = ["/" + re.sub(r"([][*?\\ ])", r"\\\1", path) for path in pin.paths] or ["/*"]
            (clone.folder / "info").mkdir()
            (clone.folder / "info" / "sparse-checkout").write_text("\n".join(patterns) + "\n")
            (clone.folder / "whole").touch()
            _check_out(clone, to)


def _check_out(clone: Clone, to: Path) -> None:
    if not (clone.folder / "whole").exists():
        raise GitFailed("it has not been fetched")
    clone.git("fsck", "--no-dangling", "--no-progress")  # hashes every object again
    clone.require_paths(clone.pin.sha)
    shutil.rmtree(to, ignore_errors=True)
    to.mkdir(parents=True)
    sparse = ("-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=false")
    with TemporaryDirectory(prefix="mkbench-") as folder:
        index = str(Path(folder, "index"))
        command = (f"--work-tree={to}", "read-tree", "-mu", clone.pin.sha)
        clone.git(*sparse, *command, GIT_INDEX_FILE=index)


def export_revision(family: Path, revision: str, to: Path) -> tuple[Path, str]:
    """Export a commit without touching the checkout. Return the family's folder and the sha."""
    try:
        top = Path(git(family, "rev-parse", "--show-toplevel"))
    except GitFailed as error:
        raise BadInput(f"--against: {family} is in no git checkout: {error}") from error
    try:
        wanted = f"{revision}^{{commit}}"
        sha = git(top, "rev-parse", "--quiet", "--verify", "--end-of-options", wanted)
    except GitFailed:
        sha = ""
    if not sha.isalnum():
        raise BadInput(f"--against: {revision[:100]!r} is no commit of {top}, and no pin file")
    sizes = (line.split()[3] for line in git(top, "ls-tree", "-rl", sha).split("\n") if line)
    if sum(int(size) for size in sizes if size.isdigit()) > MAX_TREE_BYTES:
        raise BadInput(f"--against: the commit is over the limit of {MAX_TREE_BYTES >> 30} GiB")
    # The whole tree, since a kernel may include a header from anywhere in it.
    index = str(to.with_suffix(".index"))
    git(top, "-c", "core.sparseCheckout=false", "read-tree", sha, GIT_INDEX_FILE=index)
    git(top, "checkout-index", "--all", f"--prefix={to}/", GIT_INDEX_FILE=index)
    folder = to / family.relative_to(top)
    if not (folder / "family.py").is_file():
        raise BadInput(f"--against: {revision} has no {family.relative_to(top) / 'family.py'}")
    return folder, sha
