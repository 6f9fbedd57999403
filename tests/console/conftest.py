import pytest

from tests.console.browser import running_console
from tests.support.org import PAYMENTS


@pytest.fixture(scope="module")
def shared_console():
    """Playwright occupies the thread's event loop while it runs, so it must end before other modules start."""
    with running_console() as console:
        yield console


@pytest.fixture
def console(shared_console):
    shared_console.faults.clear()
    yield shared_console
    for context in shared_console.browser.contexts:
        context.close()
    assert shared_console.faults == []


@pytest.fixture
def org(console):
    return console.gate.new_org(PAYMENTS)
