import pytest

from tests.e2e.cluster import Cluster


@pytest.fixture(scope="session")
def installed():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(installed):
    yield installed
    installed.delete_jobs()
