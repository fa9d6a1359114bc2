import os
import socket

import pytest

from rcsim import cluster


@pytest.mark.parametrize("is_remote", [False, True])
def test_results_come_in_order_and_errors_as_they_were_raised(request, is_remote):
    client = request.getfixturevalue("client") if is_remote else None
    with cluster.workers(client, {"base": 10}) as spread:
        results = list(spread(lambda shared, item: (shared["base"] + item[0], os.getpid()), [[3], [1], [2]]))
        assert [value for value, _ in results] == [13, 11, 12]
        assert all((process != os.getpid()) == is_remote for _, process in results)
        with pytest.raises(ValueError, match="invalid literal"):
            list(spread(lambda shared, item: int(item), ["1", "x"]))


def test_an_address_is_no_client():
    with pytest.raises(ValueError, match=r"dask\.distributed\.Client"):
        cluster.require_client("tcp://127.0.0.1:8786")


def test_an_address_without_a_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ValueError, match=f"No Dask scheduler answers at '{address}'"), cluster.connected(address):
            pass
