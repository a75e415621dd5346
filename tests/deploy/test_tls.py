"""A TLS peer that vanishes, beside one that stays."""

import subprocess
import sys

VANISHING_PEERS = """
import socket, time
from distributed import Client, LocalCluster

import dfr.execution.cluster

options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "security": True, "protocol": "tls"}
with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
    context = cluster.security.get_connection_args("client")["ssl_context"]
    for _ in range(5):
        with context.wrap_socket(socket.create_connection(("127.0.0.1", cluster.scheduler.port))) as peer:
            time.sleep(0.05)
            peer.shutdown(socket.SHUT_RDWR)  # with unread data, so that a reset follows
        time.sleep(0.05)
        assert client.nthreads() == {}
    print(client.status)
"""


def test_a_peer_that_vanishes_leaves_the_other_connections_whole():
    assert subprocess.check_output([sys.executable, "-c", VANISHING_PEERS], timeout=120).split() == [
        b"running"
    ]
