"""A hash of the Python that a run depends on. Kernels have hashes of their own."""

import hashlib
import site
import sys
import sysconfig
from pathlib import Path

from mkbench.paths import PACKAGE

_OWN_SUFFIXES = (".py", ".cu", ".cuh")


def python_hash(folder: Path) -> str:
    """mkbench's worker, the family's folder, and every module imported that is not installed.

    Of installed modules the version counts. Paths do not, so a tree may be moved.
    """
    paths = sysconfig.get_paths()
    installed = [paths["stdlib"], *site.getsitepackages(), site.getusersitepackages(), str(PACKAGE)]
    modules = {name: vars(each) for name, each in [*sys.modules.items()] if _is_module(each)}
    files = (each.get("__file__") for each in modules.values())
    versions = (
        f"{n} {v}" for n, each in modules.items() if isinstance(v := each.get("__version__"), str)
    )
    imported = {Path(file) for file in files if isinstance(file, str) and Path(file).is_absolute()}
    own = {path for path in imported if not _is_installed(path, installed)}
    own |= {*folder.glob("*.py"), *folder.glob("*/*.py")}  # which a lane may import as it runs
    own |= {path for path in PACKAGE.rglob("*") if path.suffix in _OWN_SUFFIXES}
    hashes = {hashlib.sha256(path.read_bytes()).digest() for path in own if path.is_file()}
    return hashlib.sha256(b"".join(sorted(hashes | {*map(str.encode, versions)}))).hexdigest()


def _is_module(module: object) -> bool:
    return isinstance(module, type(sys))


def _is_installed(path: Path, folders: list[str]) -> bool:
    return "site-packages" in path.parts or any(map(path.is_relative_to, folders))
