from datetime import UTC, datetime
from pathlib import Path

from airflow_provider_edu import Table, example_dags
from airflow_provider_edu.core import read

EXAMPLE = Path(example_dags.__file__).with_name("example_sharefile.py")


def dag(dag_options="", **options):
    return f"""
        from datetime import timedelta
        from airflow_provider_edu.dags import EACustomDAG
        from airflow_provider_edu.transfers.sharefile_to_disk import SharefileToDiskOperator

        with EACustomDAG("sharefile_to_disk", {dag_options}):
            SharefileToDiskOperator(
                task_id="get", sharefile_conn_id="sharefile_default", retry_delay=timedelta(0), **{options}
            )
    """


def test_the_example_loads_a_glob_in_one_task(run_dag, sharefile, duckdb_conn):
    sharefile.put("District/Scores/a.csv", "id,score\n007,1\n")
    sharefile.put("District/Scores/b.csv", "id,score\n008,2\n")
    sharefile.folder("District/Research")
    assert run_dag(EXAMPLE).state == "success"
    assert sorted(read(Table("scores", duckdb_conn)).read_all()["id"].to_pylist()) == ["007", "008"]
    assert sharefile.paths(sharefile.folder("District/Research")) == ["a.csv", "b.csv"]


def test_the_most_recent_file_of_a_folder_named_like_a_number(run_dag, sharefile, tmp_path):
    for name, day in (("A.csv", 1), ("Latest One.csv", 3), ("Z.csv", 2)):
        sharefile.put(f"2026.10/{name}", name, datetime(2027, 1, day, tzinfo=UTC))
    options = {"most_recent_file": True, "delete_remote": True}
    run = run_dag(
        dag(
            "params={'year': 2026}",
            sharefile_path="{{ params.year }}.10",
            local_path=str(tmp_path),
            **options,
        )
    )
    assert run.xcom("get") == str(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["latest_one.csv"]
    assert sharefile.paths() == ["2026.10/A.csv", "2026.10/Z.csv"]


def test_a_retry_after_the_last_delete_succeeds_rather_than_skips(run_dag, sharefile, tmp_path):
    item = sharefile.put("In/a.csv", "x")
    sharefile.fail(400, when=lambda request: request.method == "DELETE" and not sharefile.remove(item))
    run = run_dag(dag(sharefile_path="/In", local_path=str(tmp_path), delete_remote=True, retries=1))
    assert run.dag_run.get_task_instance("get").try_number == 2
    assert run.task_states == {"get": "success"}


def test_a_failed_download_alerts(run_dag, sharefile, slack, tmp_path):
    sharefile.put("In/a.csv", "x").denied = True
    run = run_dag(dag(f"slack_conn_id={slack.conn_id!r}", sharefile_path="/In", local_path=str(tmp_path)))
    assert run.state == "failed"
    assert "did not download" in slack.messages[0]
    assert "a.csv" in slack.messages[0]


def test_an_older_version_stays_behind_when_each_run_has_its_own_folder(run_dag, sharefile, tmp_path):
    def run(night):
        source = dag(sharefile_path="/Nightly", local_path=f"{tmp_path}/{night}", delete_remote=True)
        return run_dag(source).task_states["get"]

    for text in ("old", "new"):
        sharefile.put("Nightly/a.csv", text)
    assert [run(1), run(2)] == ["success", "skipped"]
    sharefile.put("Nightly/a.csv", "next")
    assert run(3) == "success"
    arrived = {path.parent.name: path.read_text() for path in tmp_path.rglob("a.csv")}
    assert arrived == {"1": "new", "3": "next"}
