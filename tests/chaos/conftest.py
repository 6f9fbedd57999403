from tests.e2e.conftest import provider, pytest_runtest_makereport

__all__ = ["provider", "pytest_runtest_makereport"]
