import pytest

from tests.support.gate import Gate
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def gate():
    """A module's own, to change as it likes. Whatever it could send goes to loopback."""
    with Provider() as provider:
        flags = {
            "judge_url": provider.url,
            "slack_url": provider.url,
            "webhook_allow_network": "127.0.0.1/32",
        }
        with Gate(provider, **flags) as gate:
            yield gate
