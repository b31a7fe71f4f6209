from datetime import timedelta
from types import SimpleNamespace

import pendulum
import pytest

from airflow_provider_edu.dags import RunDbtDag
from airflow_provider_edu.exceptions import ConfigurationError

ZONE = "America/Chicago"


def factory(**options):
    built = RunDbtDag(
        "prod",
        "/project",
        "rc",
        "dbt",
        dag_id="dbt",
        start_date=pendulum.datetime(2027, 1, 1, tz=ZONE),
        **options,
    )
    built.build_dbt_run()
    return built


def refreshes(built, when, hours=None, **params):
    """Whether the run at this local time passes the flag. 3 January 2027 is a Sunday."""
    end = pendulum.parse(when, tz=ZONE).in_timezone("UTC")
    interval = (end - timedelta(hours=hours), end) if hours else (None, None)
    run = SimpleNamespace(run_after=end, data_interval_start=interval[0], data_interval_end=interval[1])
    task = built.dag.get_task("dbt_run_prod").prepare_for_execution()
    task.render_template_fields({"params": {**built.dag.params.dump(), **params}, "dag_run": run})
    return "--full-refresh" in task.words()


@pytest.mark.parametrize(
    ("asked", "expected"), [({}, False), ({"full_refresh": "False"}, False), ({"full_refresh": True}, True)]
)
def test_a_run_asks_for_a_full_refresh(asked, expected):
    assert refreshes(factory(), "2027-01-03 02:00", **asked) == expected
    assert refreshes(factory(full_refresh=True), "2027-01-03 02:00", **asked)


@pytest.mark.parametrize("hours", [24, None])
@pytest.mark.parametrize("time", ["00:00", "02:00", "23:30"])
@pytest.mark.parametrize(
    ("schedule", "day"),
    [(0, 4), (6, 3), ("6", 3), ("0 0 * * 0", 3), ("0 6 * * 0", 3), ("* * * * SUN", 3), ("0 0 5 * *", 5)],
)
def test_a_nightly_or_undated_run_refreshes_on_its_own_local_day(schedule, day, time, hours):
    built = factory(full_refresh_schedule=schedule)
    assert [d for d in range(2, 9) if refreshes(built, f"2027-01-0{d} {time}", hours)] == [day]


def test_of_hourly_runs_only_the_first_after_the_cron_time_refreshes():
    built = factory(full_refresh_schedule="30 2 * * 0")
    assert [hour for hour in range(24) if refreshes(built, f"2027-01-03 {hour:02}:00", 1)] == [3]


@pytest.mark.parametrize(
    "options", [{"full_refresh_schedule": 7}, {"full_refresh_schedule": "sunday"}, {"opt_swap": True}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        factory(**options)


def test_every_step_waits_for_the_one_before_to_succeed():
    dag = factory(
        opt_swap=True,
        opt_dest_schema="prod",
        upload_artifacts=True,
        dbt_incrementer_var="loads",
        trigger_dags_on_run_success=["exports"],
        default_args={"trigger_rule": "all_done"},
    ).dag

    assert {task.task_id: task.upstream_task_ids for task in dag.tasks} == {
        "check_dbt_variable": set(),
        "dbt_build_artifact_tables_prod": {"check_dbt_variable"},
        "dbt_seed_prod": {"dbt_build_artifact_tables_prod"},
        "dbt_run_prod": {"dbt_seed_prod"},
        "dbt_test_prod": {"dbt_run_prod"},
        "dbt_swap_prod": {"dbt_test_prod"},
        "dbt_rebuild_live_views_prod": {"dbt_swap_prod"},
        "dbt_rebuild_spare_views_prod": {"dbt_rebuild_live_views_prod"},
        "trigger_exports": {"dbt_rebuild_live_views_prod"},
        "reset_dbt_variable": {"dbt_rebuild_live_views_prod"},
    }
    assert {task.trigger_rule for task in dag.tasks} == {"all_success"}
    assert [dag.get_task(f"dbt_rebuild_{side}_views_prod").target for side in ("live", "spare")] == [
        "prod",
        "rc",
    ]
    assert dag.fileloc == __file__


def test_without_a_swap_other_dags_follow_the_run_and_the_callback_the_tests():
    built = RunDbtDag("prod", "/project", "prod", "dbt", dag_id="dbt", trigger_dags_on_run_success="exports")
    built.build_dbt_run(on_success_callback=print)

    assert built.dag.get_task("trigger_exports").upstream_task_ids == {"dbt_run_prod"}
    assert [task.task_id for task in built.dag.tasks if task.on_success_callback] == ["dbt_test_prod"]
