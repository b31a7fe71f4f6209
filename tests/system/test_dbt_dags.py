"""Real dbt, through each DAG factory."""

import json
import shutil
from pathlib import Path

import psycopg
import pytest

from airflow_provider_edu import example_dags
from airflow_provider_edu.dags._dbt_steps import SWAP_MACRO
from airflow_provider_edu.hooks.dbt import DbtError, DbtHook

EXAMPLES = Path(example_dags.__file__).with_name("example_dbt.py")


@pytest.fixture
def project(dbt_project, monkeypatch):
    """The project as the examples expect it: named by variables, with a target called ``prod``."""
    monkeypatch.setenv("AIRFLOW_VAR_DBT_PROJECT", str(dbt_project.path))
    monkeypatch.setenv("AIRFLOW_VAR_DBT_BIN", dbt_project.bin)
    profiles = json.loads((dbt_project.path / "profiles.yml").read_text())
    dbt_project.use_targets(prod=profiles["district"]["outputs"]["duckdb"])
    return dbt_project


@pytest.fixture
def counter(airflow_home):
    from airflow.models import Variable

    class Counter:
        name = "COMPLETED_LOADS"
        value = property(
            lambda self: Variable.get(self.name), lambda self, n: Variable.set(self.name, str(n))
        )

    yield Counter()
    Variable.delete(Counter.name)


@pytest.fixture
def sql(postgres_fields):
    address = "postgresql://{login}@{host}:{port}/{schema}".format(**postgres_fields)
    with psycopg.connect(address, autocommit=True) as connection:
        yield lambda statement: (cursor := connection.execute(statement)).description and cursor.fetchall()


def counted_dag(project, options="", more=""):
    return f"""
        from airflow_provider_edu.callables.variable import update_variable
        from airflow_provider_edu.dags import RunDbtDag

        factory = RunDbtDag(
            dag_id="run_dbt_prod", environment="prod", dbt_repo_path="{project.path}", dbt_target_name="prod",
            dbt_bin_path="{project.bin}", dbt_incrementer_var="COMPLETED_LOADS", schedule_interval=None,
            default_args={{"start_date": "2027-01-01", "retries": 0}}, {options}
        )
        factory.build_dbt_run()
        dag = factory.dag
        {more}
    """


def test_each_step_gets_its_own_vars_and_later_loads_stay_pending(run_dag, project, counter):
    project.configure(seeds={"+alias": "schools_{{ var('step', 'none') }}"})
    project.write("seeds/schools.csv", "id\n1\n")
    project.write(
        "models/steps.sql", "{{ config(materialized='incremental') }} select '{{ var('step') }}' as step"
    )
    project.write("tests/own_vars.sql", "select 1 where '{{ var('step') }}' != 'test'")
    project.write("tests/warning.sql", "{{ config(severity='warn') }} select 1")
    project.write("dbt_packages/dbt_artifacts/dbt_project.yml", {"name": "dbt_artifacts"})
    project.write("dbt_packages/dbt_artifacts/models/invocations.sql", "select 1 as id")
    project.rows("create table steps as select 'old' as step")
    counter.value = 2
    options = ", ".join(f"{step}_vars={{'step': '{step}'}}" for step in ("seed", "run", "test"))
    load_finishes = 'lambda context: update_variable("COMPLETED_LOADS", lambda n: int(n) + 1)'
    source = counted_dag(
        project,
        f"upload_artifacts=True, {options}",
        f'dag.get_task("dbt_run_prod").on_success_callback = [{load_finishes}]',
    )

    run = run_dag(source, logical_date=None, run_conf={"full_refresh": True})

    assert (run.state, set(run.task_states.values())) == ("success", {"success"})
    assert project.rows("from schools_seed") == [(1,)]
    assert project.rows("from steps") == [("run",)]
    assert run.xcom("dbt_build_artifact_tables_prod")["counts"] == {"success": 1}
    assert run.xcom("dbt_test_prod")["counts"] == {"pass": 1, "warn": 1}
    assert run.xcom("dbt_test_prod")["warned"] == ["test.district.warning"]
    assert counter.value == "1"


def test_nothing_pending_skips_unless_forced_and_a_failure_keeps_the_count(run_dag, project, counter):
    project.bin = str(project.path / "missing")
    source = counted_dag(project)

    assert set(run_dag(source).task_states.values()) == {"skipped"}
    assert run_dag(source, run_conf={"force": True}).task_states["dbt_seed_prod"] == "failed"

    counter.value = 2
    run = run_dag(source)
    assert (run.state, run.task_states["reset_dbt_variable"]) == ("failed", "upstream_failed")
    assert counter.value == "2"


def test_a_retried_reset_takes_off_only_once(run_dag, project, counter):
    project.bin = shutil.which("true")
    counter.value = 2
    more = """
        def load_then_die(context, result=None):
            if context["ti"].try_number == 1:
                update_variable("COMPLETED_LOADS", lambda n: int(n) + 1)
                raise RuntimeError

        reset = dag.get_task("reset_dbt_variable")
        reset.post_execute, reset.retries, reset.retry_delay = load_then_die, 1, reset.retry_delay * 0
    """
    assert run_dag(counted_dag(project, more=more)).state == "success"
    assert counter.value == "1"


def test_a_project_with_no_seeds_or_tests_runs(run_dag, project, slack):
    project.write("models/enrollment.sql", "select 1 as id")
    assert run_dag(EXAMPLES, "example_dbt_run").state == "success"
    assert project.rows("from enrollment") == [(1,)]


def test_the_operator_example(run_dag, project):
    project.write("models/enrollment.sql", "select {{ var('school_year') }} as year")
    assert run_dag(EXAMPLES, "example_dbt_build").state == "success"
    assert project.rows("from enrollment") == [(2027,)]


def test_snapshots_and_docs(run_dag, project, s3, add_connection):
    project.rows("create table students as select 1 as id, 'K' as grade")
    project.write(
        "snapshots/history.sql",
        "{% snapshot history %} {{ config(unique_key='id', strategy='check', check_cols='all') }}"
        "select * from students {% endsnapshot %}",
    )
    assert run_dag(EXAMPLES, "example_dbt_snapshot", logical_date=None).state == "success"
    assert project.rows("select id, grade, dbt_valid_to from history") == [(1, "K", None)]

    add_connection("dbt_docs_s3", **s3.fields)
    assert run_dag(EXAMPLES, "example_dbt_docs", logical_date=None).state == "success"
    assert s3.keys() == ["catalog.json", "index.html", "manifest.json"]
    assert "snapshot.district.history" in json.loads(s3.get("catalog.json"))["nodes"]

    for name in ("index.html", "brand.css", "logo.svg"):
        project.write(f"site/{name}", f"our {name}")
    run = run_dag(
        f"""
        from airflow_provider_edu.dags import UpdateDbtDocsDag

        docs = UpdateDbtDocsDag(
            "{project.path}", "prod", "{project.bin}", "s3", "site/index.html", "site/brand.css",
            ["site/logo.svg"], dag_id="docs",
        )
        docs.update_dbt_docs()
        """
    )
    assert run.state == "success"
    assert s3.get("index.html") == b"our index.html"
    assert {key: s3.client.head_object(Bucket=s3.name, Key=key)["ContentType"] for key in s3.keys()} == {  # noqa: SIM118
        "brand.css": "text/css",
        "catalog.json": "application/json",
        "index.html": "text/html",
        "logo.svg": "image/svg+xml",
        "manifest.json": "application/json",
    }


def test_only_a_tested_build_is_published_and_only_once(run_dag, project, postgres_fields, sql, slack):
    project.use_postgres(postgres_fields)
    project.write("macros/swap_schemas.sql", SWAP_MACRO.read_text())
    project.write("models/scores.sql", "{{ config(materialized='table') }} select score from public.raw")
    project.write("models/report.sql", "{{ config(schema='marts') }} select * from {{ ref('scores') }}")
    project.write("tests/in_range.sql", "select * from {{ ref('scores') }} where score > 100")
    project.write("tests/low.sql", "{{ config(severity='warn') }} select 1")
    sql("create table raw as select 1 as score")

    first = run_dag(EXAMPLES, "example_dbt_swap")
    assert first.state == "success"
    assert first.task_states["dbt_rebuild_spare_views_rc"] == "skipped"
    assert sql("select * from prod_marts.report") == [(1,)]

    sql("update raw set score = 2")
    second = run_dag(EXAMPLES, "example_dbt_swap", logical_date=None)
    assert set(second.task_states.values()) == {"success"}
    assert sql("select * from prod_marts.report, rc_marts.report") == [(2, 1)]

    retry = DbtHook(
        project.path, "rc", project.bin, env={"EDU_DBT_BUILD_ID": second.xcom("dbt_run_rc")["invocation_id"]}
    )
    retry.run("run-operation", "swap_schemas", "--args", "{dest_schema: prod}")
    assert sql("select * from prod_marts.report") == [(2,)]

    sql("update raw set score = 999")
    alerting = EXAMPLES.read_text().replace("opt_swap=True,", "opt_swap=True, slack_conn_id='slack',")
    third = run_dag(alerting, "example_dbt_swap")
    assert (third.state, third.task_states["dbt_swap_rc"]) == ("failed", "upstream_failed")
    assert sql("select * from prod_marts.report") == [(2,)]
    [message] = slack.messages
    assert "Failed: test.district.in_range (1 row)\nWarned: test.district.low (1 row)" in message


def test_the_run_after_a_full_refresh_does_not_bring_old_rows_back(run_dag, project, postgres_fields, sql):
    from airflow.models import Variable

    project.use_postgres(postgres_fields)
    project.write("macros/swap_schemas.sql", SWAP_MACRO.read_text())
    project.write("models/ids.sql", "{{ config(materialized='incremental') }} select id from public.raw")
    sql("create table raw as select 2 as id; create schema prod; create table prod.ids as select 1 as id")
    others = r"dbt_(seed|test|rebuild).*"
    for conf in ({"full_refresh": True}, {}):
        assert (
            run_dag(EXAMPLES, "example_dbt_swap", run_conf=conf, mark_success_pattern=others).state
            == "success"
        )
        assert sql("select id from prod.ids") == [(2,)]
    assert Variable.get("edu_spare_needs_refresh_example_dbt_swap", None) is None


def test_a_swap_that_fails_halfway_publishes_nothing(project, postgres_fields, sql):
    project.use_postgres(postgres_fields)
    project.write("macros/swap_schemas.sql", SWAP_MACRO.read_text())
    project.write("models/scores.sql", "select 1")
    project.write("models/never_built.sql", "{{ config(schema='marts') }} select 1")
    sql("create schema rc; create schema prod; create table prod.scores as select 'old' as build")
    hook = DbtHook(project.path, "rc", project.bin)

    for destination in ("prod", "prod; drop schema prod cascade"):
        with pytest.raises(DbtError, match="swap_schemas"):
            hook.run("run-operation", "swap_schemas", "--args", f"{{dest_schema: {destination}}}")
        assert sql("select * from prod.scores") == [("old",)]


def test_a_missing_macro_says_where_to_get_one(run_dag, project):
    project.write("models/scores.sql", "select 1")
    errors = project.path / "errors"
    source = counted_dag(
        project,
        "opt_swap=True, opt_dest_schema='live'",
        f"""
        for step in ("seed", "run", "test"):
            dag.get_task(f"dbt_{{step}}_prod").dbt_bin = "true"
        note = lambda context: open("{errors}", "w").write(str(context["exception"]))
        dag.get_task("dbt_swap_prod").on_failure_callback = [note]
        """,
    )
    assert run_dag(source, run_conf={"force": True}).state == "failed"
    assert f"copy {SWAP_MACRO} into" in errors.read_text()


def test_a_deployment_runs_dbt_for_an_asset_says_it_is_late_and_cancels_its_query(
    deployment, project, postgres_fields, sql, slack
):
    project.use_postgres(postgres_fields)
    project.write("models/slow.sql", "{{ config(materialized='table') }} select pg_sleep(600)::text as x")
    deployment.add_connection("dbt_slack", **slack.fields)
    deployment.start("triggerer")
    deployment.add_dag(
        f"""
        from datetime import timedelta
        from airflow.sdk import DAG, Asset, task
        from airflow_provider_edu.dags import RunDbtDag

        with DAG("loads_for_dbt"):
            task(lambda: None, task_id="load", outlets=[Asset("raw_for_dbt")])()

        RunDbtDag(
            "rc", "{project.path}", "rc", "{project.bin}", dag_id="dbt_on_asset",
            schedule=[Asset("raw_for_dbt")], default_args={{"sla": timedelta(seconds=1)}},
            dbt_incrementer_var="never_set", full_refresh_schedule=0, slack_conn_id="dbt_slack",
        ).build_dbt_run()
        """
    )
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"

    deployment.trigger("loads_for_dbt").wait()
    deployment.wait_for(lambda: sql(sleeping), "dbt's query")
    [late] = deployment.wait_for(lambda: slack.messages, "the alert")
    assert "SLA missed" in late
    assert "/dags/dbt_on_asset/runs/asset_triggered" in late

    [run] = deployment.runs("dbt_on_asset")
    deployment.api("PATCH", f"dags/dbt_on_asset/dagRuns/{run.run_id}", {"state": "failed"})
    deployment.wait_for(lambda: not sql(sleeping), "the query to be cancelled")
    assert "START sql table model rc.slow" in run.log("dbt_run_rc")
