import pytest
from distributed import Client, LocalCluster


@pytest.fixture
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp://", **local
        ) as cluster,
        Client(cluster) as connected,
    ):
        yield connected
