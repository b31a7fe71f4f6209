from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.callables.ftp import download_all
from airflow_provider_edu.exceptions import AccessDeniedError, AlreadyExistsError, NotFoundError


@pytest.mark.parametrize("store", ["sftp", "ftp"])
def test_a_folder_or_one_file_arrives_under_tidy_names(request, store, disk):
    server = request.getfixturevalue(store)
    for name in ("v1.2/Fall Scores.CSV", "v1.2/READ ME", "v1.2/old/a.csv"):
        server.put(name, name)

    assert download_all(server.conn_id, "/v1.2", disk.url("all"), endswith=".csv") == disk.url("all")
    download_all(server.conn_id, "v1.2/READ ME", disk.url("one"))

    assert disk.names() == ["all/fall_scores.csv", "one/read_me"]
    with pytest.raises(AirflowSkipException):
        download_all(server.conn_id, ".", disk.url())
    with pytest.raises(NotFoundError):
        download_all(server.conn_id, "/mistyped", disk.url())


def test_colliding_names_fail_before_anything_moves(sftp, disk):
    for name in ("A B.csv", "a_b.csv", "c.csv"):
        sftp.put(name, name)
    with pytest.raises(AlreadyExistsError):
        download_all(sftp.conn_id, "/", disk.url())
    assert disk.names() == []


def test_a_failed_file_alerts_and_fails(sftp, disk, slack):
    sftp.put("in/bad.csv", "a")
    sftp.server.denied = ("/in/bad",)
    dag = SimpleNamespace(dag_id="d", user_defined_macros={"slack_conn_id": slack.conn_id})
    with pytest.raises(AccessDeniedError):
        download_all(sftp.conn_id, "/in", disk.url(), dag=dag)
    [message] = slack.messages
    assert "did not download" in message
    assert "bad.csv" in message
