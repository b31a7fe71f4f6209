import gzip
import itertools

import pytest

from airflow_provider_edu import File
from airflow_provider_edu.core import copy
from airflow_provider_edu.core.files import open_files
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    FileChangedError,
    LoginError,
    NotFoundError,
    ServiceError,
)
from tests.fakes.ftp import write_certificate
from tests.fakes.web import FakeWeb

pytestmark = pytest.mark.usefixtures("quick_retries")


def test_the_query_is_sent_but_never_shown(web, disk, caplog):
    web.files["/a%20b.csv?token=marker"] = b"abc"
    source = File(f"{web.url}/a%20b.csv?token=marker")
    with caplog.at_level("DEBUG"):
        assert copy(source, disk.file()) == [disk.file("a b.csv")]
        web.replies.append((403, {}))
        with pytest.raises(AccessDeniedError) as denied:
            copy(source, disk.file())
        with pytest.raises(NotFoundError) as missing:
            copy(File(f"{web.url}/other.csv?token=marker"), disk.file())
    assert disk.get("a b.csv") == b"abc"
    assert "marker" not in f"{caplog.text} {denied.value} {missing.value}"


def test_busy_answers_and_a_short_body_are_retried(web, disk):
    web.files["/a.csv"] = b"abc"
    web.replies += [(429, {"Retry-After": 0}), (503, {}), (200, {}), (200, {"Content-Length": 9})]
    copy(File(f"{web.url}/a.csv"), disk.file())
    assert (disk.get("a.csv"), len(web.requests)) == (b"abc", 5)


def test_a_file_that_changed_is_not_taken(web, tmp_path):
    web.files["/a.csv"] = b"old"
    with open_files(File(f"{web.url}/a.csv")) as files:
        web.files["/a.csv"] = b"new"
        with pytest.raises(FileChangedError):
            files.fetch(tmp_path)


def test_a_page_that_is_made_for_each_request_arrives(web, s3):
    sizes = itertools.count(1)
    web.files["/export"], web.headers = lambda: b"x" * next(sizes), {"ETag": None}
    copy(File(f"{web.url}/export"), File(s3.url("a.csv"), s3.conn_id))
    assert s3.get("a.csv") == b"xx"


def test_compression_on_the_way_is_undone_but_a_gz_file_stays_one(web, disk):
    web.files = dict.fromkeys(["/a.csv", "/a.csv.gz"], gzip.compress(b"abc"))
    web.headers = {"Content-Encoding": "gzip"}
    for name in web.files:
        copy(File(web.url + name), disk.file())
    assert disk.get("a.csv") == gzip.decompress(disk.get("a.csv.gz")) == b"abc"


def test_credentials_go_to_the_connections_host_only(web, disk, add_connection):
    fields = {"host": web.url, "login": "me", "password": "web-secret", "extra": {"X-Key": "key-secret"}}
    conn_id = add_connection("web", conn_type="http", **fields)
    with FakeWeb() as other:
        other.files["/b.csv"] = b"abc"
        web.replies += [(302, {"Location": f"{other.url}/b.csv"})] * 2
        copy(File("http:///a.csv", conn_id), disk.file())
        with pytest.raises(ConfigurationError, match="another server"):
            copy(File(f"{other.url}/b.csv", conn_id), disk.file())
    assert disk.get("a.csv") == b"abc"
    for server, sent in ((web, True), (other, False)):
        names = [("X-Key" in got.headers, "Authorization" in got.headers) for got in server.requests]
        assert names == [(sent, sent)] * 2


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A trusted https server that has ``/a.csv``."""
    with FakeWeb().use_tls(write_certificate(tmp_path / "server.pem")) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        server.files["/a.csv"] = b"abc"
        yield server


def test_https_with_a_login_and_a_reply_that_is_cut_short(secure, disk, add_connection):
    conn_id = add_connection("web", conn_type="http", host=secure.url, login="me", password="web-secret")
    secure.cut_reply(times=2)
    copy(File("https:///a.csv", conn_id), disk.file())
    assert disk.get("a.csv") == b"abc"
    assert ["Authorization" in got.headers for got in secure.requests] == [True] * 3


def test_an_unknown_certificate_or_another_name_is_refused(secure, disk, tmp_path, monkeypatch):
    with pytest.raises(LoginError, match=r"certificate is not trusted.*mismatch"):
        copy(File(f"https://localhost:{secure.port}/a.csv"), disk.file())
    monkeypatch.setenv("SSL_CERT_FILE", str(write_certificate(tmp_path / "other.pem")))
    with pytest.raises(LoginError, match="certificate is not trusted"):
        copy(File(f"{secure.url}/a.csv"), disk.file())
    assert (secure.requests, disk.names()) == ([], [])


def test_https_is_never_left_for_http(secure, web, disk, add_connection):
    web.files["/a.csv"] = b"abc"
    secure.replies.append((302, {"Location": f"{web.url}/a.csv"}))
    with pytest.raises(ServiceError, match="isn't encrypted"):
        copy(File(f"{secure.url}/a.csv"), disk.file())
    conn_id = add_connection("web", conn_type="http", host=f"https://127.0.0.1:{web.port}", login="me")
    with pytest.raises(ConfigurationError, match="another server"):
        copy(File("http:///a.csv", conn_id), disk.file())
    assert web.requests == []


def test_it_is_read_only(web, disk):
    disk.put("a.csv", "a")
    with pytest.raises(ConfigurationError, match="only be read"):
        copy(disk.file(), File(f"{web.url}/a.csv"))
    with pytest.raises(ConfigurationError, match="only be read"):
        copy(File(f"{web.url}/a.csv"), disk.file(), move=True)
    assert web.requests == []
