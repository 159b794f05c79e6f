import pytest
from distributed import Client, LocalCluster

from tests.cli.conftest import cli  # noqa: F401  (A fixture.)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on this machine's loopback."""
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected
