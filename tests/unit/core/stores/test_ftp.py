import pytest

from airflow_provider_edu.core import copy
from airflow_provider_edu.exceptions import LoginError, TransientError
from airflow_provider_edu.hooks import retrying
from tests.fakes.proxy import tcp_proxy

pytestmark = pytest.mark.usefixtures("quick_retries")


def fill(place, count):
    for number in range(count):
        place.put(f"in/{number}.csv", str(number))


@pytest.mark.parametrize("limit", [1, 3])
def test_a_server_that_limits_connections_gets_fewer(ftp, limit):
    fill(ftp, 30)
    ftp.server.max_cons_per_ip = limit
    copy(ftp.file("in/"), ftp.file("out/"), move=True)
    assert {name: ftp.get(name) for name in ftp.names()} == {f"out/{n}.csv": b"%d" % n for n in range(30)}


def test_a_refused_login_is_tried_once(ftp, disk, add_connection):
    fill(disk, 10)
    add_connection(ftp.conn_id, **ftp.fields | {"password": "wrong-secret"})
    with pytest.raises(LoginError):
        copy(disk.file(), ftp.file())
    assert len(ftp.server.handler.refused_logins) == 1


def test_an_unknown_certificate_is_refused(start_ftp, disk, monkeypatch):
    ftps = start_ftp("ftps")
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(LoginError, match="certificate"):
        copy(ftps.file(), disk.file())


def test_a_drop_is_retried_and_silence_times_out(ftp, disk, add_connection, monkeypatch):
    fill(ftp, 3)
    with tcp_proxy(ftp.fields["port"]) as proxy:
        add_connection(ftp.conn_id, **ftp.fields | {"port": proxy.port})
        proxy.cut_after, proxy.faults = 600, 2
        assert len(copy(ftp.file("in/"), disk.file())) == 3
        assert proxy.faulted

        monkeypatch.setattr(retrying, "TIMEOUT_SECONDS", 0.1)
        proxy.cut_after, proxy.stall_after, proxy.faults = None, 0, 100
        with pytest.raises(TransientError, match="Timeout"):
            copy(ftp.file("in/"), disk.file())
