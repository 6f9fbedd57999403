import pytest

from tests.support.cluster import Cluster, fresh_log
from tests.support.org import PAYMENTS


@pytest.fixture(params=["embedded", "kafka"])
def broker(request):
    return request.getfixturevalue("kafka") if request.param == "kafka" else None


@pytest.fixture
async def log(broker, tmp_path):
    async with fresh_log(tmp_path, broker) as log:
        yield log


@pytest.fixture
async def cluster(log):
    cluster = await Cluster(log).set_up(PAYMENTS)
    yield cluster
    await cluster.stop()
