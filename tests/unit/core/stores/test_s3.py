import os
import random

import pytest
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_edu import File
from airflow_provider_edu.core import copy
from airflow_provider_edu.core.copying import transfer
from airflow_provider_edu.core.files import open_files
from airflow_provider_edu.exceptions import AccessDeniedError, ConfigurationError
from tests.fakes.proxy import tcp_proxy

pytestmark = pytest.mark.usefixtures("quick_retries")


def test_the_bucket_may_come_from_the_connection_and_markers_are_no_files(s3):
    s3.put("in/", b"")
    s3.put("in/a.csv", b"a")
    with open_files(File("s3:///in/", s3.conn_id)) as files:
        assert [files.url(entry) for entry in files.entries] == [s3.url("in/a.csv")]


def test_a_wrong_bucket_or_connection_is_an_error_rather_than_no_files(s3, disk):
    with pytest.raises(ConfigurationError, match="NoSuchBucket"):
        copy(File("s3://no-such-bucket/in/", s3.conn_id), disk.file())
    with pytest.raises(AirflowNotFoundException):
        copy(File(s3.url("in/"), "mistyped"), disk.file())


def test_busy_is_retried_and_denied_is_not(web, add_connection, disk):
    conn_id = add_connection("aws", conn_type="aws", extra={"endpoint_url": web.url})
    web.replies += [(503, {}), (500, {}), (403, {})]
    with pytest.raises(AccessDeniedError):
        copy(File("s3://bucket/in/", conn_id), disk.file())
    assert len(web.requests) == 3


def test_every_page_of_a_long_listing_is_read(s3):
    from moto.s3.models import s3_backends

    for number in range(1100):
        s3_backends["123456789012"]["aws"].put_object(s3.name, f"in/{number}.csv", b"")
    for path in ("in/", "in/*.csv"):
        with open_files(File(s3.url(path), s3.conn_id)) as files:
            assert len(files.entries) == 1100


def test_an_old_file_is_skipped_by_its_time_but_not_when_a_backdated_one_replaces_it(s3, disk):
    target = File(s3.url("in/"), s3.conn_id)
    os.utime(disk.put("a.csv", "first"), (2000, 2000))
    assert [transfer(disk.file(), target).copied for _ in range(2)] == [1, 0]
    os.utime(disk.put("a.csv", "other"), (1000, 1000))
    assert transfer(disk.file(), target).copied == 1
    assert s3.get("in/a.csv") == b"other"
    assert s3.client.head_object(Bucket=s3.name, Key="in/a.csv")["ContentType"] == "text/csv"


def test_large_files_outlast_drops_and_clear_the_parts_of_a_killed_attempt(s3, disk, add_connection):
    content = random.Random(0).randbytes(20 << 20)
    disk.put("a.bin", content)
    s3.client.create_multipart_upload(Bucket=s3.name, Key="a.bin")
    with tcp_proxy(int(s3.fields["extra"]["endpoint_url"].rpartition(":")[2])) as proxy:
        extra = {"endpoint_url": f"http://127.0.0.1:{proxy.port}"}
        remote = File(s3.url("a.bin"), add_connection("flaky", **s3.fields | {"extra": extra}))
        proxy.cut_after, proxy.faults = 1 << 20, 2
        copy(disk.file("a.bin"), remote)
        proxy.faults = 4
        copy(remote, disk.file("b.bin"))
    assert proxy.faulted == 4
    assert disk.get("b.bin") == content
    assert "Uploads" not in s3.client.list_multipart_uploads(Bucket=s3.name)


def test_one_object_under_two_addresses_is_not_moved_onto_itself(s3, add_connection):
    s3.put("in/a.csv", b"a")
    with pytest.raises(ConfigurationError, match="both source and target"):
        copy(
            File(s3.url("in/"), s3.conn_id), File("s3:///in/", add_connection("twin", **s3.fields)), move=True
        )
    assert s3.get("in/a.csv") == b"a"


def test_debug_logs_hold_neither_the_session_token_nor_a_row(s3, add_connection, tmp_path, caplog):
    extra = {**s3.fields["extra"], "aws_session_token": "token-marker"}
    conn_id = add_connection("s3_with_token", **{**s3.fields, "extra": extra})
    (tmp_path / "a.csv").write_text("row-marker")
    with caplog.at_level("DEBUG", "botocore"):
        copy(File(f"{tmp_path}/a.csv"), File(s3.url("in/"), conn_id))
        copy(File(s3.url("in/"), conn_id), File(f"{tmp_path}/back/"), move=True)
    assert any(record.name.startswith("botocore") for record in caplog.records)
    assert "-marker" not in caplog.text
