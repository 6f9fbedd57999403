import pytest

from tests.e2e.people.support import Browser
from tests.support.gate import Gate
from tests.support.identity import IdentityProvider
from tests.support.slack import Slack


@pytest.fixture(scope="package")
def identity():
    with IdentityProvider() as identity:
        yield identity


@pytest.fixture(scope="package")
def slack():
    with Slack() as slack:
        yield slack


@pytest.fixture(scope="package")
def gate(provider, identity, slack):
    roles = "admin=admin,operator=operator,auditor=auditor,root=platform-admin"
    with Gate(
        provider, **identity.settings, oidc_role_map=roles, judge_url=provider.url, slack_url=slack.url
    ) as gate:
        yield gate


@pytest.fixture
def browser(gate):
    with Browser(gate.api_url) as browser:
        yield browser
