from datetime import UTC, date, datetime

import pytest

from airflow_provider_edu.core import temporary

LOADS = """
aql.cleanup()
files = [File(path)] * 3
loads = aql.LoadFileOperator.partial(output_table=Table(conn_id=conn)).expand(input_file=files)
aql.load_file(File(path), Table("_tmp_named", conn))
aql.load_file(File(path), Table("marked", conn, temp=True), do_xcom_push=False)
"""
FRAGILE = """
@aql.transform
def second(table):
    return "SELECT * FROM {{ table }}, needed"

second(aql.load_file(File(path), Table(conn_id="duckdb")), output_table=Table("result"))
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n")
    return str(tmp_path / "a.csv")


def test_mapped_tasks_tables_go_and_named_ones_stay(run_tasks, any_db, path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__EDU__SCRATCH_SCHEMA", "scratch")
    run = run_tasks(LOADS, conn=any_db.conn_id, path=path)
    made = [run.xcom("load_file", map_index=index) for index in range(3)]
    assert len({table.name for table in made}) == 3
    assert {table.metadata.schema for table in made} == {"scratch"}
    assert (any_db.tables(), any_db.tables(schema="scratch")) == (["_tmp_named"], [])


def test_a_list_limits_it_and_skipped_tasks_dont_stop_it(run_tasks, duck_db, path):
    run = run_tasks(
        """
        from airflow.sdk.exceptions import AirflowSkipException

        @task
        def skip():
            raise AirflowSkipException

        a, b, c = (aql.load_file(File(path), Table(conn_id="duckdb")) for _ in range(3))
        skip() >> c
        aql.cleanup([a, c, aql.load_file(File(path), Table("named", "duckdb"))])
        """,
        path=path,
    )
    assert duck_db.tables() == [run.xcom("load_file__1").name, "named"]


def test_after_a_failure_the_run_is_red_and_clearing_that_task_finishes_it(run_tasks, duck_db, path):
    from airflow.sdk.definitions.dag import _run_task

    run = run_tasks(FRAGILE + "aql.cleanup()", failing=["second"], path=path)
    assert run.task_states == {"load_file": "success", "second": "failed", "cleanup": "success"}
    assert len(duck_db.tables("_tmp_")) == 1

    duck_db("CREATE TABLE needed AS SELECT 2 AS m")
    for task_id in ("second", "cleanup"):
        _run_task(ti=run.dag_run.get_task_instance(task_id), task=run.dag.get_task(task_id))
    assert duck_db.rows("result") == [(1, 2)]
    assert duck_db.tables("_tmp_") == []


def test_a_task_after_it_cant_turn_the_run_green(run_tasks, duck_db, path):
    ending = "aql.cleanup(trigger_rule='all_done') >> task(lambda: 1, task_id='end')()"
    assert run_tasks(FRAGILE + ending, failing=["second"], path=path).task_states["end"] == "success"


def test_it_fails_too_if_it_is_made_to_decide_the_runs_state(run_tasks, duck_db, path):
    ending = "aql.cleanup(retries=0).as_teardown(on_failure_fail_dagrun=True)"
    assert run_tasks(FRAGILE + ending, failing=["second", "cleanup"], path=path).state == "failed"


def test_other_runs_tables_stay_until_they_expire_and_their_run_has_ended(
    run_tasks, duck_db, path, monkeypatch
):
    from airflow.utils.session import create_session

    dates = (datetime(2026, 1, day, tzinfo=UTC) for day in range(1, 5))

    def failed_run(day):
        monkeypatch.setattr(temporary, "_today", lambda: date(2027, 1, day))
        # In Airflow 3.3, dag.test() deletes an earlier run that has the same logical date, or none.
        run = run_tasks(FRAGILE + "aql.cleanup()", failing=["second"], logical_date=next(dates), path=path)
        return run.dag_run, run.xcom("load_file").name

    _, expired = failed_run(1)
    cleared_run, cleared = failed_run(1)
    other_dags = temporary.temporary_name("another", "run", "task")
    duck_db(f"CREATE TABLE {other_dags} (n INT)")
    _, recent = failed_run(8)
    assert set(duck_db.tables()) == {expired, cleared, other_dags, recent}

    with create_session() as session:
        session.get(type(cleared_run), cleared_run.id).set_state("running")
    _, latest = failed_run(9)
    assert set(duck_db.tables()) == {cleared, other_dags, recent, latest}
