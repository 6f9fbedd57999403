from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from tests.limits.capped import set_caps


@pytest.fixture(scope="package")
def child():
    """Shared, since importing takes longer than most of the tests."""
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=set_caps) as pool:
        yield pool
