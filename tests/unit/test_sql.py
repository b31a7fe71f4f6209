"""What ``aql`` does while a DAG is being built."""

import subprocess
import sys

import pandas as pd
import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, TaskGroup
from airflow.serialization.serialized_objects import DagSerialization

from airflow_provider_edu import File, Metadata, Table
from airflow_provider_edu import sql as aql
from airflow_provider_edu.exceptions import ConfigurationError

SCORES = Table("scores", "db", Metadata("raw"))
CSV = File("s3://bucket/a b.csv", "aws")


@aql.transform
def select(table):
    return "SELECT * FROM {{ table }}"


def uris(assets):
    return [asset.uri for asset in assets]


def test_task_ids_are_unique_and_stable():
    with DAG("d") as dag:
        for _ in range(2):
            aql.load_file(CSV, SCORES)
        aql.LoadFileOperator.partial(output_table=Table(conn_id="db")).expand(input_file=[CSV])
        with TaskGroup("group"):
            aql.load_file(CSV, SCORES)
            aql.cleanup()
        select(select(SCORES))
        aql.transform_file("a.sql")
        aql.append(source_table=SCORES, target_table=SCORES)
        aql.merge(
            source_table=SCORES, target_table=SCORES, target_conflict_columns=["a"], if_conflicts="update"
        )
        aql.export_to_file(SCORES, CSV)
        aql.drop_table(SCORES)
        aql.check_column(SCORES, {})
        aql.check_table(SCORES, {})
        aql.get_value_list("SELECT 1", "db")
        aql.get_file_list("s3://bucket/", "aws")
    assert " ".join(dag.task_ids) == (
        "load_file load_file__1 load_file__2 group.load_file cleanup select select__1 transform_file "
        "append_table merge export_to_file drop check_column check_table get_value_list get_file_list"
    )


def test_named_tables_and_files_are_assets():
    with DAG("d") as dag:
        aql.load_file(CSV, SCORES, task_id="named")
        aql.load_file(File("/data/{{ ds }}.csv"), Table(conn_id="db"), task_id="neither")
        aql.load_file(File("https://me@example.org/a.csv?token=secret"), Table("t", "db", temp=True), "web")
        aql.load_file(CSV, SCORES, task_id="given", inlets=[], outlets=[Asset("mine"), Table("other", "db")])
        select(SCORES, output_table=Table("größe", "db"))
        select.override(task_id="mapped").partial(output_table=SCORES).expand(table=[SCORES])
        aql.AppendOperator.partial(target_table=SCORES).expand(source_table=[SCORES])
    scores = "x-edu+table://db/raw/scores"
    assert {task.task_id: (uris(task.inlets), uris(task.outlets)) for task in dag.tasks} == {
        "named": (["x-edu+s3://aws/bucket/a%20b.csv"], [scores]),
        "neither": ([], []),
        "web": (["x-edu+https:///example.org/a.csv"], []),
        "given": ([], ["mine", "x-edu+table://db/other"]),
        "select": ([scores], ["x-edu+table://db/gr%C3%B6%C3%9Fe"]),
        "mapped": ([], [scores]),
        "append_table": ([], [scores]),
    }
    assert aql.asset(SCORES) == dag.get_task("named").outlets[0]
    with pytest.raises(ConfigurationError, match="named Table"):
        aql.asset(Table(conn_id="db"))


def test_results_make_dependencies_wherever_they_stand():
    with DAG("d") as dag:
        a, b = EmptyOperator(task_id="a"), EmptyOperator(task_id="b")
        aql.load_file(File(a.output), SCORES, upstream_tasks=[b])
        select(a.output, upstream_tasks=[b.output])
        aql.transform_file("a.sql", parameters={"x": a.output}, op_kwargs={"output_table": b.output})
        select.override(task_id="mapped").partial(upstream_tasks=[b]).expand(table=a.output)
        aql.check_table(a.output, {}, upstream_tasks=[b], retries=5)
    assert [task.upstream_task_ids for task in dag.tasks[2:]] == [{"a", "b"}] * 5
    assert dag.get_task("check_table").retries == 5


def test_default_args_give_the_connection_unless_the_decorator_does():
    with DAG("d", default_args={"conn_id": "usual"}):
        usual = select(SCORES)
        own = aql.transform(conn_id="own")(select.function)(SCORES)
        called = select(SCORES, conn_id="called")
    assert [task.operator.conn_id for task in (usual, own, called)] == ["usual", "own", "called"]


def test_cleanup_waits_for_tasks_declared_after_it_but_not_for_its_own_downstream():
    with DAG("d", fail_fast=True) as dag:
        end = EmptyOperator(task_id="end")
        cleanup = aql.cleanup()
        cleanup >> end
        EmptyOperator(task_id="setup").as_setup() >> select(aql.load_file(CSV, SCORES))
    dag.validate()
    dag.check_cycle()
    assert cleanup.is_teardown
    assert cleanup.upstream_task_ids == {"load_file", "select"}


def test_a_frame_in_the_dag_file_stays_out_of_the_serialized_dag():
    frame = pd.DataFrame({"name": ["Marker"]})
    with DAG("d") as dag:
        aql.export_to_file(frame, CSV)
        aql.check_column(frame, {})
        select(frame)
    assert "Marker" not in str(DagSerialization.to_dict(dag))


@pytest.mark.parametrize("options", [{"load_options": [object()]}, {"native_support_kwargs": {"skip": 1}}])
def test_options_that_would_be_ignored_are_refused(options):
    with pytest.raises(ConfigurationError, match="Give File"):
        aql.load_file(CSV, SCORES, **options)


def test_building_a_dag_loads_nothing_heavy():
    script = """
import sys
from airflow_provider_edu.example_dags import example_flow, example_mapped_load, example_orders
from airflow_provider_edu.callables import snowflake, sql
print(*{"pyarrow", "pandas", "numpy", "duckdb", "sqlglot", "boto3", "psycopg"} & sys.modules.keys(), end="")
print(*(name for name in sys.modules if name.startswith("airflow.providers.") and ".hooks" in name), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""
