"""Makes the packages that hold families, here and in the processes that a family spawns.

A spawned process imports a family's functions by the names that they have here. It first runs its
parent's main module, and `share_with_spawned_processes` makes this file that module.
"""

import json
import os
import sys
import types
from functools import cache

from mkbench.paths import KERNELS

_VARIABLE = "_MKBENCH_PACKAGES"


def add_package(name: str, folder: str) -> str:
    sys.modules[name] = package = types.ModuleType(name)
    package.__path__ = [folder]
    if _VARIABLE in os.environ:
        os.environ[_VARIABLE] = json.dumps(_shared() | {name: folder})
    return name


@cache
def shipped_package() -> str:
    """Lets the shipped families be imported by one name, in a checkout as in a wheel.

    Their folder's own name will not do, since transformers installs a package called `kernels`.
    """
    return add_package("mkbench.kernels", str(KERNELS))


def share_with_spawned_processes() -> None:
    """Shares the packages that are added from here on, in place of the main module's contents."""
    os.environ[_VARIABLE] = "{}"
    sys.modules["__main__"].__spec__ = __spec__


def _shared() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))


if __name__ == "__mp_main__":  # multiprocessing's name for the main module in a child
    for inherited in _shared().items():
        add_package(*inherited)
