import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def _cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
    http = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, **options, **http) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(_cluster):
    with _cluster.as_current(), dask.config.set(scheduler="distributed"):
        yield _cluster


@pytest.fixture(autouse=True)
def _without_a_cluster():
    """Most tests are of the arithmetic, which is the same and far quicker on Dask's plainest scheduler."""
    with dask.config.set(scheduler="sync"):
        yield
