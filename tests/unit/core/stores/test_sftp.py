import os
import random

import asyncssh
import pytest

from airflow_provider_edu import File
from airflow_provider_edu.core import copy
from airflow_provider_edu.exceptions import (
    ConfigurationError,
    FileChangedError,
    LoginError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks import retrying
from tests.fakes.openssh import openssh_server, sshd_program
from tests.fakes.proxy import tcp_proxy
from tests.needs import need

pytestmark = pytest.mark.usefixtures("quick_retries")
LARGE = random.Random(0).randbytes(3 << 20)


@pytest.fixture
def reconnect(sftp, add_connection):
    return lambda **fields: add_connection(sftp.conn_id, **sftp.fields | fields)


@pytest.fixture
def proxy(sftp, reconnect):
    with tcp_proxy(sftp.fields["port"]) as proxy:
        reconnect(port=proxy.port)
        yield proxy


def test_an_unknown_host_shows_its_fingerprint_and_gets_no_password(sftp, reconnect, disk):
    key = sftp.fields["extra"]["host_key"]
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    for extra in ({}, {"host_key": other}):
        reconnect(extra=extra)
        with pytest.raises(LoginError) as caught:
            copy(sftp.file(), disk.file())
        assert asyncssh.import_public_key(key).get_fingerprint() in str(caught.value)
        assert f'"host_key": "{key}"' in str(caught.value)
    assert sftp.server.counts["logins"] == 0


def test_a_host_may_be_in_known_hosts_or_unchecked_on_request(sftp, reconnect, disk, monkeypatch, tmp_path):
    sftp.put("a.csv", "a")
    reconnect(extra={"no_host_key_check": "true"})
    assert len(copy(sftp.file(), disk.file("unchecked/"))) == 1

    reconnect(extra={})
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    line = f"[127.0.0.1]:{sftp.fields['port']} {sftp.fields['extra']['host_key']}\n"
    (tmp_path / ".ssh/known_hosts").write_text(line)
    assert len(copy(sftp.file(), disk.file("known/"))) == 1


def test_a_refused_login_is_tried_once(sftp, reconnect, disk, caplog):
    for number in range(10):
        disk.put(f"{number}.csv", "a")
    reconnect(password="wrong-secret")
    with caplog.at_level("DEBUG"), pytest.raises(LoginError) as caught:
        copy(disk.file(), sftp.file())
    assert sftp.server.counts["logins"] == 1
    assert "wrong-secret" not in caplog.text + str(caught.value)


def test_an_encrypted_private_key_logs_in(sftp, reconnect, disk):
    key = asyncssh.generate_private_key("ecdsa-sha2-nistp256")
    sftp.server.public_key = key.convert_to_public()
    secret = {
        "private_key": key.export_private_key("pkcs1-pem", "open").decode(),
        "private_key_passphrase": "open",
    }
    reconnect(password=None, extra=sftp.fields["extra"] | secret)
    sftp.put("a.csv", "a")
    assert copy(sftp.file("~/a.csv"), disk.file()) == [disk.file("a.csv")]


def test_a_silent_server_times_out_and_the_source_stays(sftp, proxy, disk, monkeypatch):
    monkeypatch.setattr(retrying, "TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(retrying, "ATTEMPTS", 1)
    sftp.put("in/a.bin", LARGE)
    proxy.stall_after = len(LARGE) - 1000
    with pytest.raises(TransientError, match="silent"):
        copy(sftp.file("in/"), disk.file(), move=True)
    assert (disk.names(), sftp.names()) == ([], ["in/a.bin"])


@pytest.mark.parametrize("upload", [False, True])
def test_dropped_connections_are_made_again(sftp, proxy, disk, upload):
    source, target = (disk, sftp) if upload else (sftp, disk)
    for name in "abc":
        source.put(f"in/{name}.bin", LARGE)
    proxy.cut_after, proxy.faults = 2 << 20, 2
    copy(source.file("in/"), target.file())
    assert proxy.faulted == 2
    assert {name: target.get(name) == LARGE for name in target.names()} == dict.fromkeys(
        ["a.bin", "b.bin", "c.bin"], True
    )


def test_a_server_that_limits_open_files_gets_fewer(sftp, disk):
    for number in range(100):
        sftp.put(f"{number}.csv", str(number))
    sftp.server.max_open_files = 2
    assert len(copy(sftp.file(), disk.file())) == len(disk.names()) == 100
    assert sftp.server.counts["refused"] > 0


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 5), lambda path: os.utime(path, (0, 0))])
def test_a_file_that_changes_while_it_is_read_stays_where_it_is(sftp, disk, change):
    sftp.put("in/a.csv", "abc")
    sftp.server.on_read = change
    with pytest.raises(FileChangedError):
        copy(sftp.file("in/"), disk.file(), move=True)
    assert (disk.names(), sftp.names()) == ([], ["in/a.csv"])


def test_a_remote_name_cannot_leave_the_target_folder(sftp, disk):
    sftp.server.extra_names = {"../x.csv": sftp.put("x.csv", "x")}
    sftp.put("in/a.csv", "a")
    with pytest.raises(ServiceError, match="would leave the target folder"):
        copy(sftp.file("in/"), disk.file("in/"))
    assert disk.names() == []


def test_a_server_with_only_the_plain_rename_still_replaces(sftp, disk):
    sftp.server.posix_rename = False
    sftp.put("a.csv", "old")
    disk.put("a.csv", "newer")
    copy(disk.file(), sftp.file())
    assert (sftp.names(), sftp.get("a.csv")) == (["a.csv"], b"newer")


def test_two_slashes_do_not_turn_a_folder_into_a_host(sftp, disk):
    with pytest.raises(ConfigurationError, match="three slashes"):
        copy(File("sftp://in/a.csv", sftp.conn_id), disk.file())


def test_files_go_to_openssh_and_back(add_connection, disk):
    need(sshd_program(), "OpenSSH")
    contents = {"large.bin": LARGE * 7} | {f"sub/{number}.csv": b"%d" % number for number in range(150)}
    for name, content in contents.items():
        disk.put(f"first/{name}", content)
    with openssh_server() as fields:
        remote = File(f"sftp://{disk.url('second/')}", add_connection("openssh", **fields))
        copy(disk.file("first/"), remote, move=True)
        (disk.root / "second/loop").symlink_to(disk.root)
        copy(remote, disk.file("third/"), move=True)
    (disk.root / "second/loop").unlink()
    assert {name: disk.get(name) for name in disk.names()} == {f"third/{n}": c for n, c in contents.items()}
