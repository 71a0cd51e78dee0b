import pytest

from mkbench.device.machine import why_no_gpu


@pytest.fixture(scope="package", autouse=True)
def needs_gpu():
    if reason := why_no_gpu():
        pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(scope="package")
def rig(needs_gpu):
    from mkbench.paths import KERNELS
    from tests.gpu.rig import Rig

    return Rig(KERNELS / "w4a8")
