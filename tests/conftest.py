import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets that SPARSECADE_DATA names. Tests that take it skip without one."""
    folder = os.environ.get("SPARSECADE_DATA")
    if not folder:
        pytest.skip("SPARSECADE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def portrait():
    """The path of matplotlib's public-domain portrait, 512x600, with one face about 190 px wide."""
    from matplotlib import cbook

    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
