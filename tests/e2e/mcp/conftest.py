import pytest

from tests.support.gate import Gate
from tests.support.mcp import POLICY, HttpClient, Server, WrapClient


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def org(gate):
    return gate.new_org(POLICY)


@pytest.fixture
def client(org, server):
    server.add_to(org)
    return HttpClient(org)


@pytest.fixture(params=["legacy", "modern", "wrap"])
def any_client(request, org, server):
    if request.param == "wrap":
        with WrapClient(org, server) as client:
            yield client
    else:
        server.add_to(org)
        yield HttpClient(org, modern=request.param == "modern")


@pytest.fixture(scope="package")
def impatient_gate(provider):
    with Gate(
        provider,
        mcp_wait="100ms",
        mcp_timeout="2s",
        max_body="1MiB",
        max_org_requests=24,
        webhook_allow_private=True,
    ) as gate:
        yield gate
