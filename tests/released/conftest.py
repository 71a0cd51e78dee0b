import shutil

import pytest

from tests.released import RELEASED


@pytest.fixture
def files(tmp_path):
    """Copy the released files to the folder that `cli` runs in."""
    skipped = shutil.ignore_patterns("__pycache__", "test_*.py")
    return shutil.copytree(RELEASED, tmp_path, symlinks=True, ignore=skipped, dirs_exist_ok=True)
