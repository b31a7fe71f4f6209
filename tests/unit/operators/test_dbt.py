from types import SimpleNamespace

import pytest

from airflow_provider_edu.dags import EACustomDAG
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.dbt import DbtError
from airflow_provider_edu.operators.dbt import (
    DbtDepsOperator,
    DbtDocsGenerateOperator,
    DbtRunOperationOperator,
    DbtRunOperator,
    DbtTestOperator,
)


def rendered(operator, **options):
    task = operator(task_id="dbt", dag=EACustomDAG("native"), **options)
    params = {"tenant": "255901", "off": False, "on": True, "blank": ""}
    task.render_template_fields({"params": params}, task.dag.get_template_env())  # as a worker does
    return task


def in_project(operator, project, **options):
    return operator(task_id="dbt", dir=project.path, dbt_bin=project.bin, **options)


@pytest.mark.parametrize(
    ("value", "words"),
    [(False, []), ("False", []), ("{{ params.off }}", []), ("{{ params.on }}", ["--full-refresh"])],
)
def test_full_refresh_is_decided_after_rendering(value, words):
    assert rendered(DbtRunOperator, full_refresh=value).words() == words


def test_numeric_text_stays_text_under_native_templates():
    tenant = "{{ params.tenant }}"
    task = rendered(
        DbtRunOperator, target=tenant, vars={"t": tenant, "n": 1}, select=[tenant, "b"], exclude="c"
    )
    assert (task.target, task.vars) == ("255901", {"t": "255901", "n": 1})
    assert task.words() == ["--select", "255901 b", "--exclude", "c"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"select": "{{ params.blank }}"}, "select is empty"),
        ({"select": []}, "select is empty"),
        ({"full_refresh": "weekly"}, "must be true or false"),
        ({"flags": "--threads 8"}, "list of words"),
    ],
)
def test_bad_arguments_are_refused_before_dbt_starts(options, problem):
    with pytest.raises(ConfigurationError, match=problem):
        rendered(DbtRunOperator, **options).execute({})


def test_custom_docs_files_are_checked_before_dbt_starts(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "logo.svg").touch()
    (tmp_path / "logo.svg").touch()
    for files, problem in (
        (["gone.css"], "no such file"),
        (["logo.svg", "a/logo.svg"], "both called logo.svg"),
    ):
        with pytest.raises(ConfigurationError, match=problem):
            DbtDocsGenerateOperator(task_id="docs", dir=tmp_path, extra_files=files).execute({})


@pytest.mark.parametrize(
    ("operator", "select", "named"),
    [(DbtRunOperator, "schools shcools", "shcools"), (DbtTestOperator, "schools", "schools")],
)
def test_a_selector_that_matches_nothing_fails(dbt_project, operator, select, named):
    dbt_project.write("models/schools.sql", "select 1 as id")
    with pytest.raises(ConfigurationError, match=f"found nothing for {named}. "):
        in_project(operator, dbt_project, select=select).execute({})


def test_deps_then_a_packages_macro_with_arguments_vars_and_env(dbt_project):
    dbt_project.write("packages.yml", {"packages": [{"local": "vendor"}]})
    dbt_project.write("vendor/dbt_project.yml", {"name": "vendor"})
    dbt_project.write(
        "vendor/macros/note.sql",
        """{% macro note(tenant) %}
        {% do run_query("create table notes as select '%s %s %s'" % (tenant, var('v'), env_var('E'))) %}
        {% endmacro %}""",
    )
    in_project(DbtDepsOperator, dbt_project).execute({})
    options = {"op_name": "note", "arguments": {"tenant": "007"}, "vars": "{v: $HOME;}", "env": {"E": 1}}

    summary = in_project(DbtRunOperationOperator, dbt_project, **options).execute({})

    assert summary["counts"] == {"success": 1}
    assert dbt_project.rows("from notes") == [("007 $HOME; 1",)]


def test_a_cleared_task_runs_everything_again(dbt_project):
    class Store(dict):
        set, delete, __bool__ = dict.__setitem__, dict.__delitem__, lambda self: True

    dbt_project.write("models/good.sql", "select 1 as id")
    dbt_project.write("models/bad.sql", "select * from nowhere")
    store = Store()
    for max_tries in (1, 3):
        context = {"ti": SimpleNamespace(max_tries=max_tries), "task_state_store": store}
        with pytest.raises(DbtError) as failure:
            in_project(DbtRunOperator, dbt_project, retries=1).execute(context)
        assert failure.value.result.counts == {"success": 1, "error": 1}
        assert len(store) == 1


def test_retries_run_only_what_is_left_and_the_alert_names_it(run_dag, dbt_project, slack):
    # `flaky` fails until the hook has counted one call, and `wrong` always fails.
    dbt_project.rows("create table calls (n int); create table built (name text)")
    dbt_project.configure(
        models={"+materialized": "table", "+post-hook": "insert into built values ('{{ this.name }}')"},
        **{"on-run-end": "insert into calls values (1)"},
    )
    dbt_project.write("models/steady.sql", "select 1 as id")
    dbt_project.write("models/flaky.sql", "select if(count(*) = 0, error('not yet'), 1) as id from calls")
    dbt_project.write(
        "models/after.sql", "select id, '{{ var('tenant') }}' as tenant from {{ ref('flaky') }}"
    )
    dbt_project.write("models/unselected.sql", "select 1 as id")
    dbt_project.write("models/wrong.sql", "select 'Zelda Marker'::int as id from {{ ref('after') }}")

    run = run_dag(
        f"""
        from airflow_provider_edu.dags import EACustomDAG
        from airflow_provider_edu.operators.dbt import DbtBuildOperator

        with EACustomDAG("retrying", slack_conn_id="slack"):
            DbtBuildOperator(
                task_id="build", dir="{dbt_project.path}", dbt_bin="{dbt_project.bin}", target="duckdb",
                exclude="unselected", vars={{"tenant": "007"}}, retries=2, retry_delay=0,
            )
        """
    )

    assert run.state == "failed"
    assert dbt_project.rows("select count(*) from calls") == [(3,)]
    assert dbt_project.rows("from built") == [("steady",), ("flaky",), ("after",)]
    assert dbt_project.rows("select tenant from after") == [("007",)]
    [message] = slack.messages
    assert "Failed: model.district.wrong" in message
    assert "flaky" not in message
    assert "Zelda" not in message


def test_the_environment_reaches_dbt_but_not_the_rendered_fields():
    from airflow.sdk.execution_time.task_runner import _serialize_rendered_fields

    task = DbtRunOperator(task_id="run", env={"SNOWFLAKE_PWD": "hunter{{ 1 + 1 }}"})
    task.render_template_fields({})
    assert task.hook.env == {"SNOWFLAKE_PWD": "hunter2"}
    assert _serialize_rendered_fields(task)["env"] == {"SNOWFLAKE_PWD": "<str>"}
