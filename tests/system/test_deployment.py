"""The provider under a real scheduler, API server and triggerer, with two Celery workers."""

import re
from pathlib import Path

import pytest

from airflow_provider_edu import example_dags
from tests.fakes import orders
from tests.fakes.deployment import WORKERS

EXAMPLES = Path(example_dags.__file__).parent


@pytest.fixture
def warehouse(deployment, pg_db, postgres_fields):
    deployment.add_connection("warehouse", **postgres_fields)
    return pg_db


def assert_no_secret(shown, *connections):
    assert [fields["conn_type"] for fields in connections if fields["password"] in shown] == []


def test_workers_have_their_own_scratch_folders_and_nothing_listens_beyond_loopback(deployment):
    deployment.start("dag-processor", "scheduler", "triggerer")
    [dag_id] = deployment.add_dag(f"""
        import tempfile
        from airflow.sdk import DAG, task

        with DAG("scratch_folders"):
            for worker in {WORKERS}:
                @task(task_id=worker, queue=worker)
                def scratch(name):
                    print("Looking for the scratch folder")
                    return tempfile.gettempdir()

                scratch("{{{{ dag.dag_id }}}}")
    """)

    run = deployment.trigger(dag_id).wait()

    for worker in WORKERS:
        assert run.xcoms(worker) == {"return_value": str(deployment.scratch(worker))}
        assert run.rendered_fields(worker)["op_args"] == [dag_id]
        assert "Looking for the scratch folder" in run.log(worker)
    assert deployment.listening_on() == {"127.0.0.1"}


def test_orders_tutorial_with_tasks_on_both_workers(deployment, warehouse, postgres_fields, s3):
    deployment.add_connection("s3", **s3.fields)
    s3.put("orders.csv", orders.ORDERS_CSV)
    warehouse(orders.TABLES_SQL)
    take_turns = f"""
for number, step in enumerate(orders.operator.dag.topological_sort()):
    step.queue = {WORKERS}[number % 2]
"""
    [dag_id] = deployment.add_dag((EXAMPLES / "example_orders.py").read_text() + take_turns)

    run = deployment.trigger(dag_id).wait()

    assert set(run.task_states.values()) == {"success"}
    assert {task["queue"] for task in run.tasks.values()} == set(WORKERS)
    assert [tuple(str(v).strip() for v in row) for row in warehouse.rows("reporting_table")] == orders.REPORT
    assert warehouse.tables() == ["customers_table", "reporting_table"]
    assert [list(deployment.scratch(worker).glob("edu*")) for worker in WORKERS] == [[], []]
    assert_no_secret(run.everything_shown(), postgres_fields, s3.fields)


def test_a_deferred_sensor_and_a_watcher_across_a_restart_of_the_triggerer(deployment, warehouse, sftp):
    deployment.start("triggerer")
    deployment.add_connection("vendor", **sftp.fields)
    deployment.add_dag("""
        from airflow.sdk import DAG, Asset, AssetWatcher, task
        from airflow_provider_edu import File, Table, sql as aql
        from airflow_provider_edu.sensors.file import FileSensor
        from airflow_provider_edu.triggers.file import NewFileTrigger

        quick = {"unchanged_for": 1, "poke_interval": 1}

        with DAG("waits"):
            rosters = File("sftp:///rosters/*.csv", "vendor")
            found = FileSensor(task_id="wait", file=rosters, min_count=2, deferrable=True, **quick)
            found >> aql.load_file(rosters, Table("rosters", "warehouse"))

        watcher = AssetWatcher("arrivals", NewFileTrigger("sftp:///scores/", "vendor", **quick))
        scores = Asset("watched_scores", watchers=[watcher])

        with DAG("watches", schedule=scores):
            @task
            def arrived(triggering_asset_events):
                return [event.extra["payload"]["path"] for event in triggering_asset_events[scores]]

            arrived()
    """)

    def announced():
        events = deployment.api("GET", "assets/events", name_pattern="watched_scores", order_by="timestamp")
        return [event["extra"]["payload"]["path"] for event in events["asset_events"]]

    def handled():
        done = [run for run in deployment.runs("watches") if run.state == "success"]
        return sorted(path for run in done for path in run.xcoms("arrived")["return_value"])

    paths = [f"sftp:///scores/{name}.csv" for name in "abcd"]
    sftp.put("rosters/north.csv", "id\n007\n")
    sftp.put("scores/a.csv", "a")
    sftp.put("scores/b.csv", "b")
    waiting = deployment.trigger("waits")
    deployment.wait_for(lambda: waiting.task_states["wait"] == "deferred", "the sensor to defer")
    deployment.wait_for(lambda: len(handled()) >= 2, "runs for the first two files")
    assert waiting.task_states["wait"] == "deferred"

    deployment.stop("triggerer", grace=60)
    sftp.put("rosters/south.csv", "id\n008\n")
    sftp.put("scores/c.csv", "c")
    deployment.start("triggerer")

    waiting.wait()
    assert warehouse.rows("rosters") == [("007",), ("008",)]
    assert re.findall(r"sftp:///rosters/(\w+)", str(waiting.xcoms("wait"))) == ["north", "south"]
    deployment.wait_for(lambda: paths[2] in announced(), "the file that came during the restart")
    sftp.put("scores/d.csv", "d")  # A repeat of an earlier file would come before this one.
    deployment.wait_for(lambda: paths[3] in handled(), "a run for the last file")
    assert sorted(announced()) == handled() == paths
    assert_no_secret(waiting.everything_shown() + deployment.output("triggerer"), sftp.fields)
    deployment.api("PATCH", "dags/watches", {"is_paused": True})


def test_slack_hears_of_a_missed_deadline_and_a_failed_task(deployment, warehouse, sftp, slack):
    deployment.start("triggerer")
    deployment.add_connection("slack", **slack.fields)
    deployment.add_connection("vendor_late", **sftp.fields)
    [dag_id] = deployment.add_dag("""
        from datetime import timedelta
        from airflow_provider_edu import File, Table, sql as aql
        from airflow_provider_edu.dags import EACustomDAG
        from airflow_provider_edu.sensors.file import FileSensor

        with EACustomDAG("late", slack_conn_id="slack", default_args={"sla": timedelta(seconds=1)}) as dag:
            scores = File("sftp:///{{ 255901 }}/scores.csv", "vendor_late")
            found = FileSensor(task_id="wait", file=scores, unchanged_for=0, poke_interval=1)
            found >> aql.load_file(scores, Table("scores", "warehouse"), retries=1, retry_delay=0)
    """)

    run = deployment.trigger(dag_id)

    [late] = deployment.wait_for(lambda: slack.messages, "the deadline's alert")
    assert run.state == "running"
    assert "SLA missed" in late
    assert f"{deployment.url}/dags/late/runs/" in late

    sftp.put("255901/scores.csv", "id,score\n1,5\n2,6\n3,7,MARKER Student\n4,8\n")
    run.wait("failed")

    deployment.wait_for(lambda: len(slack.messages) > 1, "the failure's alert")
    [_, failed] = slack.messages
    assert run.tasks["load_file"]["try_number"] == 2
    assert "Task failed" in failed
    assert "255901/scores.csv, line 4" in failed
    assert "/tasks/load_file" in failed
    shown = (
        run.everything_shown() + str(slack.posts) + "".join(map(deployment.output, ("triggerer", *WORKERS)))
    )
    assert "MARKER" not in shown
    assert_no_secret(shown, sftp.fields, slack.fields)


def test_a_nightly_feed_of_two_districts_into_one_table(deployment, warehouse, sftp, slack):
    deployment.add_connection("slack", **slack.fields)
    deployment.add_connection("districts", **sftp.fields)
    sftp.put("0123/scores.csv", "Student ID,Score\n007,212\n")
    sftp.put("255901/scores.csv", "Student ID,Score\n008,198\n009,205\n")
    [dag_id] = deployment.add_dag(f"""
        from airflow_provider_edu import File, Table
        from airflow_provider_edu.dags import Feed, FeedDag

        feeds = [
            Feed(
                "scores",
                File(f"sftp:///{{tenant}}/", "districts"),
                Table("scores", "warehouse"),
                scope={{"tenant_code": tenant}},
                types={{"score": "integer"}},
            )
            for tenant in ("0123", "255901")
        ]
        dag = FeedDag("nightly", feeds, schedule="@daily", start_date="2020-01-01", slack_conn_id="slack").dag
        for task, worker in zip(dag.tasks, {WORKERS}):
            task.queue = worker
    """)

    def scores():
        return [(row["tenant_code"], row["student_id"], row["score"]) for row in warehouse.read("scores")]

    [scheduled] = deployment.wait_for(lambda: deployment.runs(dag_id), "the scheduler to start a run")
    scheduled.wait()
    loaded = [("0123", "007", 212), ("255901", "008", 198), ("255901", "009", 205)]
    assert sorted(scores()) == loaded

    sftp.put("255901/scores.csv", "Student ID,Points\nMARKER,1\n009,2\n")
    again = deployment.trigger(dag_id).wait("failed")

    assert [state for _, state in sorted(again.task_states.items())] == ["skipped", "failed"]
    assert sorted(scores()) == loaded
    [alert] = deployment.wait_for(lambda: slack.messages, "the feed's alert")
    assert "wrong columns" in alert
    assert "points" in alert
    shown = scheduled.everything_shown() + again.everything_shown() + alert
    assert "MARKER" not in shown
    assert_no_secret(shown, sftp.fields, slack.fields)
    deployment.api("PATCH", f"dags/{dag_id}", {"is_paused": True})
