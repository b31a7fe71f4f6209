import json
import threading
import time
from datetime import date

import psycopg
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.hooks.dbt import DbtError, DbtHook, as_yaml
from airflow_provider_edu.hooks.process import ProcessStoppedError
from airflow_provider_edu.operators.dbt import DbtRunOperator


@given(st.dictionaries(st.text(max_size=8), st.one_of(st.text(), st.integers(), st.booleans(), st.none())))
def test_dbt_reads_vars_as_they_were_given(values):
    values |= {"tenant": "007", "flag": "no", "small": 1e-07}
    assert yaml.safe_load(as_yaml(values)) == values


def test_a_date_in_vars_is_text():
    assert yaml.safe_load(as_yaml({"day": date(2027, 1, 2)})) == {"day": "2027-01-02"}


def test_results_are_this_calls_own_and_the_parse_is_kept(dbt_project, tmp_path):
    dbt_project.write("models/schools.sql", "select 1 as id")
    dbt_project.configure(**{"on-run-end": "select error('the hook broke')"})
    hook = DbtHook(dbt_project.path, "duckdb", dbt_project.bin)

    with pytest.raises(DbtError, match=r"Failed: operation\.district\.district-on-run-end-0") as first:
        hook.run("run", target_path=tmp_path)
    assert first.value.result.counts == {"success": 1, "error": 1}
    assert first.value.result.checkpoint is None, "dbt retry would pass without running the hook"

    (tmp_path / "run_results.json").rename(dbt_project.path / "target" / "run_results.json")
    dbt_project.write("models/broken.sql", "select * from {{ ref('nowhere') }}")
    with pytest.raises(DbtError, match="dbt run exited with code 2") as second:
        hook.run("run")
    assert second.value.result.nodes == []
    log = (dbt_project.path / "logs" / "dbt.log").read_text()
    assert "Partial parsing enabled: 0 files deleted, 1 files added" in log


def test_a_kill_cancels_the_query(dbt_project, postgres_fields):
    dbt_project.use_postgres(postgres_fields)
    dbt_project.write("models/slow.sql", "{{ config(materialized='table') }} select pg_sleep(600)::text as x")
    operator = DbtRunOperator(task_id="run", dir=dbt_project.path, dbt_bin=dbt_project.bin)
    address = "postgresql://{login}@{host}:{port}/{schema}".format(**postgres_fields)
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"

    def wait_for(running):
        with psycopg.connect(address, autocommit=True) as connection:
            for _ in range(1200):
                if bool(connection.execute(sleeping).fetchall()) == running:
                    return True
                time.sleep(0.1)
        return False

    threading.Thread(target=lambda: wait_for(running=True) and operator.on_kill(), daemon=True).start()
    with pytest.raises(ProcessStoppedError):
        operator.execute({})
    assert wait_for(running=False)


def test_a_checkpoint_holds_no_message_and_no_vars(dbt_project):
    dbt_project.write(
        "models/bad.sql", "{{ config(materialized='table') }} select '{{ var('name') }}'::int as n"
    )
    with pytest.raises(DbtError) as failure:
        DbtHook(dbt_project.path, dbt_bin=dbt_project.bin, vars={"name": "Zelda Marker"}).run("run")

    result = failure.value.result
    assert result.checkpoint["left"] == ["model.district.bad"]
    assert "Zelda" not in f"{failure.value} {result!r} {json.dumps(result.checkpoint)}"
