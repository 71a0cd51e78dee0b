from functools import partial

import pytest
from hypothesis import settings

from tests.support import mkbench

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    return partial(mkbench, tmp_path)
