import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from holdgate.infra.kafka import ports
from holdgate.infra.kafka.broker import Broker

gc.set_threshold(20_000, 20, 50)  # as in a server: the default spends much of a run on the SDKs' many classes

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Each worker draws from ports of its own, since a port looks free while its server starts or restarts."""
    if worker := getattr(config, "workerinput", None):
        count = worker["workercount"]
        ports._CANDIDATES = ports._CANDIDATES[int(worker["workerid"].removeprefix("gw")) % count :: count]


@pytest.fixture(scope="session")
def kafka():
    """The bootstrap address of a real broker. It is shared, so use topic names of your own."""
    if bootstrap := os.environ.get("HOLDGATE_TEST_KAFKA"):
        yield bootstrap
    else:
        # It is never restarted, so it needs no short session, which a stall of the machine would end.
        with Broker(properties={"broker.session.timeout.ms": "60000"}) as broker:
            yield broker.bootstrap


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test marked `long_on_kafka` runs on the embedded log in `make test`, and on both in `make test-long`."""
    for item in items:
        if item.get_closest_marker("long_on_kafka") and "kafka" in item.name.partition("[")[2]:
            item.add_marker("long")
