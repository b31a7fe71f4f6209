from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest
from airflow.sdk import Asset, BaseOperator, DeadlineReference, TaskGroup, task

from airflow_provider_edu.dags import EACustomDAG
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.notifications.slack import SlackFailureNotifier


def first_run(dag):
    """What the scheduler makes of the DAG."""
    from airflow.serialization.serialized_objects import DagSerialization
    from airflow.timetables.base import TimeRestriction

    timetable = DagSerialization.from_dict(DagSerialization.to_dict(dag)).timetable
    restriction = TimeRestriction(pendulum.instance(dag.start_date), None, catchup=True)
    return timetable.next_dagrun_info(last_automated_data_interval=None, restriction=restriction)


def test_defaults_can_be_overridden():
    dag = EACustomDAG("a", description=None, max_active_runs=None)
    assert (dag.max_active_runs, dag.catchup, dag.render_template_as_native_obj) == (1, False, True)
    assert dag.fileloc == __file__
    assert EACustomDAG(dag_id="a", max_active_runs=3).max_active_runs == 3


@pytest.mark.parametrize("start", ["2027-01-01", date(2027, 1, 1), datetime(2027, 1, 1)])
def test_start_date_in_any_spelling(start):
    for dag in (EACustomDAG("a", start_date=start), EACustomDAG("a", default_args={"start_date": start})):
        assert BaseOperator(task_id="t", dag=dag).start_date == datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("keyword", ["schedule", "schedule_interval"])
@pytest.mark.parametrize("schedule", ["0 0 * * *", "@daily", timedelta(days=1)])
def test_a_nightly_run_is_dated_the_day_before_as_on_airflow_2(keyword, schedule):
    run = first_run(EACustomDAG("a", default_args={"start_date": "2027-01-01"}, **{keyword: schedule}))
    assert run.run_after == datetime(2027, 1, 2, tzinfo=UTC)
    assert run.logical_date == datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("zone", [pendulum.timezone, ZoneInfo])
def test_cron_follows_the_time_zone_of_start_date(zone):
    start = datetime(2027, 1, 1, tzinfo=zone("America/Chicago"))
    run = first_run(EACustomDAG("a", start_date=start, schedule="0 2 * * *"))
    assert run.run_after == datetime(2027, 1, 2, 8, tzinfo=UTC)


def test_other_schedules_pass_through():
    assert not EACustomDAG("a", schedule_interval=None).timetable.can_be_scheduled
    assert EACustomDAG("a", schedule=[Asset("scores")]).timetable.asset_triggered
    assert type(EACustomDAG("a", schedule_interval="@once").timetable).__name__ == "OnceTimetable"
    with pytest.raises(ConfigurationError, match="Keep one"):
        EACustomDAG("a", schedule="@daily", schedule_interval="@weekly")


def test_unknown_keywords_get_one_warning():
    with pytest.warns(UserWarning, match="ignores these keywords: pool, snowflake_conn_id") as caught:
        EACustomDAG("a", snowflake_conn_id="snowflake", pool=None)
    assert len(caught) == 1


def test_sla_becomes_a_deadline_and_shared_arguments_stay_as_they_are():
    from airflow.serialization.serialized_objects import DagSerialization

    shared = {"sla": timedelta(hours=2), "start_date": "2027-01-01", "on_failure_callback": [print]}
    dag = EACustomDAG("a", default_args=shared, slack_conn_id="alerts")

    assert shared == {"sla": timedelta(hours=2), "start_date": "2027-01-01", "on_failure_callback": [print]}
    assert "sla" not in dag.default_args
    [deadline] = dag.deadline
    assert (deadline.reference, deadline.interval) == (DeadlineReference.DAGRUN_QUEUED_AT, timedelta(hours=2))
    assert deadline.callback.kwargs == {"slack_conn_id": "alerts"}
    assert "SlackSlaMissNotifier" in str(DagSerialization.to_dict(dag))
    assert EACustomDAG("b", default_args=shared).deadline is None


def test_every_task_gets_one_alert_whatever_callbacks_it_has():
    with (
        EACustomDAG("a", slack_conn_id="alerts") as dag,
        TaskGroup("g", default_args={"on_failure_callback": id}),
    ):
        BaseOperator(task_id="own", on_failure_callback=print)
        BaseOperator(task_id="same", on_failure_callback=SlackFailureNotifier("alerts"))
        BaseOperator(task_id="other", on_failure_callback=SlackFailureNotifier("team"))
        task(lambda n: n, task_id="mapped").expand(n=[1, 2])

    callbacks = [[getattr(c, "slack_conn_id", c) for c in each.on_failure_callback] for each in dag.tasks]
    assert callbacks == [[print, "alerts"], ["alerts"], ["team", "alerts"], [id, "alerts"]]


def test_a_failed_task_alerts_once_beside_the_users_callback(run_dag, slack, tmp_path):
    run = run_dag(
        f"""
        from pathlib import Path
        from airflow.sdk import task
        from airflow_provider_edu.dags import EACustomDAG

        args = {{"on_failure_callback": lambda context: Path(r"{tmp_path}/called").touch()}}
        with EACustomDAG("alerting", slack_conn_id="slack", default_args=args):
            @task
            def macro(value):
                return value

            @task
            def load():
                raise ValueError("Zelda Marker")

            macro("{{{{ slack_conn_id }}}}") >> load()
        """,
        logical_date=None,
    )

    assert (run.state, run.xcom("macro")) == ("failed", "slack")
    assert (tmp_path / "called").exists()
    [message] = slack.messages
    assert "Task failed" in message
    assert "ValueError" in message
    assert "/tasks/load" in message
    assert "Zelda" not in message
