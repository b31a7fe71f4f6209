"""Database cleaning from a real worker, which Airflow keeps away from its database."""

from pathlib import Path

import pytest

from airflow_provider_edu import example_dags

EXAMPLE = Path(example_dags.__file__).with_name("example_db_clean.py")
TASK = "airflow_db_clean"


@pytest.fixture(scope="module")
def dag_id(deployment):
    [found] = deployment.add_dag(EXAMPLE)
    return found


def age(deployment, run, days):
    for table in ("dag_run", "task_instance"):
        deployment.sql(
            f"UPDATE {table} SET start_date = now() - make_interval(days => %s) WHERE run_id = %s",
            [days, run.run_id],
        )


def test_old_rows_go_and_new_ones_stay(deployment, dag_id):
    unprepared = deployment.trigger(dag_id).wait("failed")
    assert "Set up a connection 'airflow_metadata_db'" in unprepared.log(TASK)

    password = "MARKER p@ss/w%rd"
    deployment.add_connection("airflow_metadata_db", **deployment.database_fields | {"password": password})
    age(deployment, unprepared, 91)
    for days in (91, 89):
        deployment.sql(
            "INSERT INTO log (dttm, event) VALUES (now() - make_interval(days => %s), 'aged')", [days]
        )

    def aged():
        return deployment.sql(
            "SELECT extract(day FROM now() - dttm) FROM log WHERE event = 'aged' ORDER BY 1"
        )

    dry = deployment.trigger(dag_id, {"dry_run": True, "verbose": True}).wait()
    assert aged() == [(89,), (91,)]
    assert deployment.runs(dag_id) == [unprepared, dry]

    age(deployment, dry, 89)
    real = deployment.trigger(dag_id).wait()

    assert aged() == [(89,)]
    assert deployment.runs(dag_id) == [dry, real]
    assert deployment.sql("SELECT 1 FROM task_instance WHERE run_id = %s", [unprepared.run_id]) == []
    assert deployment.sql("SELECT tablename FROM pg_tables WHERE tablename ~ '^_airflow_deleted'") == []
    shown = dry.everything_shown() + real.everything_shown()
    assert "Checking table dag_run" in shown
    assert "MARKER" not in shown
    assert f"127.0.0.1:{deployment.database_fields['port']}" not in shown


def test_a_table_that_cannot_be_cleaned_fails_the_run(deployment, dag_id):
    deployment.sql("CREATE ROLE reader LOGIN; GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO reader")
    deployment.sql("INSERT INTO log (dttm, event) VALUES (now() - interval '400 days', 'stuck')")
    deployment.add_connection("airflow_metadata_db", **deployment.database_fields | {"login": "reader"})

    run = deployment.trigger(dag_id).wait("failed")

    assert "did not clean them: ['log']" in run.log(TASK)
    assert "must lead to Airflow's own database" in run.log(TASK)


def test_a_run_cannot_ask_for_under_thirty_days(deployment, dag_id):
    with pytest.raises(AssertionError, match="29 is less than the minimum of 30"):
        deployment.trigger(dag_id, {"retention_days": 29})
