import gzip
from types import SimpleNamespace

import pytest
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.callables.s3 import delete_from_s3, disk_to_s3, list_s3_keys
from airflow_provider_edu.exceptions import CheckError, ConfigurationError


@pytest.fixture
def context(slack):
    dag = SimpleNamespace(dag_id="d", user_defined_macros={"slack_conn_id": slack.conn_id})
    return {"dag": dag, "ds_nodash": "20270102"}


def test_files_keep_their_paths_and_are_encrypted(s3, disk):
    for name, content in {"a.csv": "a", "sub/B c.csv": "b", "empty.csv": "", ".DS_Store": "x"}.items():
        disk.put(f"tenant/2027/{name}", content)

    assert disk_to_s3(s3.conn_id, disk.url("tenant"), disk.url(), None, True, None, 2027) == "tenant/2027"

    assert s3.keys() == ["tenant/2027/a.csv", "tenant/2027/sub/B c.csv"]
    assert s3.client.head_object(Bucket=s3.name, Key=s3.keys()[0])["ServerSideEncryption"] == "AES256"
    assert disk.names() == ["tenant/2027/.DS_Store", "tenant/2027/empty.csv"]
    with pytest.raises(AirflowSkipException):
        disk_to_s3(s3.conn_id, disk.url("tenant"), disk.url(), None, True)


def test_wrong_columns_are_set_aside_with_an_alert_and_fail_the_task(s3, disk, slack, context):
    good = {
        "a.csv": b'\xef\xbb\xbf"ID",Name\n1,x\n',
        "b.csv.gz": gzip.compress(b"id,name\n1,x\n"),
        "c.jsonl": b'{"extra": 1, "name": {"first": "x"}, "id": 1}\n',
    }
    bad = {"d.csv": b"name,id\nx,1\n", "e.jsonl": b'{"id": 1}\n', "f.csv": b"7,Marker\n8,Other\n"}
    for name, content in (good | bad).items():
        disk.put(f"scores/{name}", content)

    with pytest.raises(CheckError, match=r"d\.csv.*e\.jsonl.*f\.csv"):
        disk_to_s3(s3.conn_id, disk.url("scores"), disk.url(), s3.name, True, ["id", "NAME"], **context)

    assert s3.keys() == [f"failed_files/20270102/scores/{n}" for n in bad] + [f"scores/{n}" for n in good]
    assert len(disk.names()) == 6
    assert ["wrong columns" in message for message in slack.messages[:2]] == [True] * 2
    assert "f.csv" in slack.messages[2]
    assert "Marker" not in str(slack.posts)


def test_a_failed_upload_alerts_and_keeps_the_file(s3, disk, slack, context):
    disk.put("in/a.csv", "a")
    with pytest.raises(ConfigurationError, match="NoSuchBucket"):
        disk_to_s3(s3.conn_id, disk.url("in/a.csv"), disk.url(), "no-such-bucket", True, **context)
    assert disk.names() == ["in/a.csv"]
    assert ["did not upload" in message for message in slack.messages] == [True]


def test_a_path_outside_the_base_is_refused(s3, disk):
    with pytest.raises(ConfigurationError, match="must lie in base_dir"):
        disk_to_s3(s3.conn_id, disk.url("ab"), disk.url("a"), None, False)


def test_listing_and_deleting_never_take_a_bare_or_empty_prefix(s3):
    for key in ("a/b/", "a/b/1.csv", "a/b/*.csv", "a/b/2.csv", "a/b2/3.csv"):
        s3.put(key, b"")
    hook = S3Hook(s3.conn_id)

    assert list_s3_keys(hook, s3.name, "a/b") == ["a/b/*.csv", "a/b/1.csv", "a/b/2.csv"]
    with pytest.raises(AirflowSkipException):
        list_s3_keys(hook, s3.name, "a/c")
    with pytest.raises(ConfigurationError):
        list_s3_keys(hook, s3.name, "")
    for nothing in ([], None, "", "[]", [""], ["a/"]):
        with pytest.raises(AirflowSkipException):
            delete_from_s3(s3.conn_id, nothing)
    delete_from_s3(s3.conn_id, ["a/b", "a/b/*.csv", "a/b/1.csv"])
    assert s3.keys() == ["a/b/", "a/b/2.csv", "a/b2/3.csv"]


def test_the_check_of_columns_takes_an_encoding_and_minds_no_totals(s3, disk):
    disk.put("in/a.csv", "name,n\nZoë,1\nAl,2\nTotal,3\n".encode("cp1252"))
    disk_to_s3(
        s3.conn_id, disk.url("in"), disk.url(), None, False, ["name", "n"], None, {"encoding": "cp1252"}
    )
    assert s3.keys() == ["in/a.csv"]
