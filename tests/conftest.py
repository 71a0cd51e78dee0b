import os
from functools import partial

import pytest
from hypothesis import settings

from mkbench.spec.packages import shipped_package
from tests.support import mkbench, run_here

if "PYTEST_XDIST_WORKER" in os.environ:  # torch's threads would spin on each other's cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

shipped_package()  # so that tests can import from mkbench.kernels
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_locks(tmp_path_factory):
    """Test processes that run side by side must not wait for each other."""
    with pytest.MonkeyPatch.context() as patch:
        if "MKBENCH_LOCKS" not in os.environ:
            patch.setenv("MKBENCH_LOCKS", str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture(scope="session", autouse=True)
def shipped_constants(tmp_path_factory):
    """The user's own fitted constants must not change what a rule picks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MKBENCH_FITTED", str(tmp_path_factory.mktemp("fitted")))
        yield


@pytest.fixture
def cli(tmp_path):
    """Run a command in this process, in the test's folder. Keywords are environment variables."""
    return partial(run_here, tmp_path)


@pytest.fixture
def real_cli(tmp_path):
    """Run it as `cli` does, but in a process of its own, with real workers."""
    return partial(mkbench, tmp_path)
