"""A run that is cleared neither loses the rows that its first task deletes, nor adds them twice."""

from datetime import UTC, datetime

import pytest
from airflow.models.taskinstance import clear_task_instances
from airflow.sdk.definitions.dag import _run_task
from airflow.utils.session import create_session

from tests.fixtures.aql import Database

TABLE = "CREATE TABLE scores (day TEXT, n INTEGER); INSERT INTO scores VALUES ('sunday', 0)"
OTHER_DAY = ("sunday", 0)
DELETE = """
@aql.run_raw_sql(conn_id=conn)
def delete():
    return "DELETE FROM scores WHERE day = 'monday'"

target = Table("scores", conn)
"""
APPENDS = {
    "load_file": "delete() >> aql.load_file(File(path), target, 'add', if_exists='append')",
    "append": """
day = aql.load_file(File(path), Table("day", conn))
delete() >> aql.append(source_table=day, target_table=target, task_id="add")
""",
    "dataframe": """
@aql.dataframe(if_exists="append")
def add():
    return pd.read_csv(path)

delete() >> add(output_table=target)
""",
}


def again(run, *task_ids, clear=True, map_index=-1):
    """Clear some tasks as the UI does, or else retry them. Return the last one's state."""
    for task_id in task_ids:
        with create_session() as session:
            ti = run.dag_run.get_task_instance(task_id, session=session, map_index=map_index)
            next_try = ti.try_number + 1
            if clear:
                clear_task_instances([ti], session, dag_run_state=False)
            # The scheduler would count the try. After a clearing, Airflow 3.4 already has.
            run.dag_run.get_task_instance(task_id, session=session, map_index=map_index).try_number = next_try
        ti = run.dag_run.get_task_instance(task_id, map_index=map_index)
        _run_task(ti=ti, task=run.dag.get_task(task_id))
    return run.task_states.get(task_ids[-1])


@pytest.fixture
def day(tmp_path):
    path = tmp_path / "day.csv"
    path.write_text("day,n\nmonday,1\nmonday,2\n")
    return path


def assert_loaded(db, *numbers):
    assert db.rows("scores") == [*(("monday", n) for n in numbers), OTHER_DAY]


def test_on_each_warehouse(run_tasks, any_db, day):
    any_db(TABLE)
    run = run_tasks(DELETE + APPENDS["load_file"], conn=any_db.conn_id, path=str(day))
    for task_ids in (["add"], ["delete", "add"], ["add"]):
        assert again(run, *task_ids) == "success"
        assert_loaded(any_db, 1, 2)
    assert any_db("SELECT rows_loaded FROM _edu_ledger") == [(2,)]


@pytest.mark.parametrize("append", APPENDS)
def test_a_corrected_source_loads_only_once_the_earlier_rows_are_gone(run_tasks, duck_db, day, append):
    duck_db(TABLE)
    run = run_tasks(DELETE + APPENDS[append], conn=duck_db.conn_id, path=str(day))
    loads = [task_id for task_id in ("load_file", "add") if task_id in run.task_states]
    day.write_text("day,n\nmonday,1\nmonday,3\n")

    assert again(run, *loads) == "failed"
    assert_loaded(duck_db, 1, 2)

    assert again(run, "delete", *loads) == "success"
    assert_loaded(duck_db, 1, 3)


def test_files_that_came_since_are_added_either_way(run_tasks, duck_db, day):
    duck_db(TABLE)
    run = run_tasks(DELETE + APPENDS["load_file"], conn=duck_db.conn_id, path=f"{day.parent}/*.csv")
    for n, task_ids in ((3, ["add"]), (4, ["delete", "add"])):
        day.with_name(f"{n}.csv").write_text(f"day,n\nmonday,{n}\n")
        assert again(run, *task_ids) == "success"
        assert_loaded(duck_db, *range(1, n + 1))


def test_a_retry_after_the_clearing_adds_nothing_though_its_rows_differ(run_tasks, duck_db):
    duck_db(TABLE)
    query = """
@aql.dataframe(if_exists="append")
def add():
    return pd.DataFrame({"day": ["monday"], "n": [get_current_context()["ti"].try_number]})

from airflow.sdk import get_current_context
delete() >> add(output_table=target)
"""
    run = run_tasks(DELETE + query, conn=duck_db.conn_id)
    again(run, "delete", "add")
    assert_loaded(duck_db, 2)
    assert again(run, "add", clear=False) == "success"
    assert_loaded(duck_db, 2)


def test_a_run_that_is_deleted_and_made_again(run_tasks, duck_db, day):
    duck_db(TABLE)
    run = run_tasks(DELETE + APPENDS["load_file"], conn=duck_db.conn_id, path=str(day))
    with create_session() as session:  # All that sets the new run apart.
        session.get(type(run.dag_run), run.dag_run.id).start_date = datetime.now(UTC)
    assert again(run, "delete", "add", clear=False) == "success"
    assert_loaded(duck_db, 1, 2)


def test_s3_to_postgres(run_tasks, pg_db, s3):
    pg_db(f"{TABLE}; ALTER TABLE scores ADD id SERIAL, ADD details JSON")
    s3.put("day.csv", "monday,1,{}\nmonday,2,\n")
    copy = """
from airflow.providers.standard.operators.python import PythonOperator
from airflow_provider_edu.callables.sql import s3_to_postgres

arguments = [conn, "s3", "scores", "day, n, details", "(FORMAT csv)", "day.csv", "us-east-1"]
delete() >> PythonOperator(task_id="add", python_callable=s3_to_postgres, op_args=arguments)
"""
    run = run_tasks(DELETE + copy, conn=pg_db.conn_id)
    for task_ids in (["add"], ["delete", "add"]):
        assert again(run, *task_ids) == "success"
        assert pg_db("SELECT day, n FROM scores ORDER BY n") == [OTHER_DAY, ("monday", 1), ("monday", 2)]


@pytest.mark.parametrize("full_refresh", [False, True])
def test_s3_to_snowflake(run_tasks, snowflake_conn, snowflake_fields, s3, full_refresh):
    db = Database(snowflake_conn)
    db(f"CREATE SCHEMA util; CREATE STAGE util.airflow_stage URL = '{s3.url()}'")
    s3.put("monday/a.jsonl", '{"n": 1}')
    copy = """
from airflow_provider_edu.transfers.s3_to_snowflake import S3ToSnowflakeOperator

S3ToSnowflakeOperator(
    task_id="add", snowflake_conn_id=conn, database=database, schema="lake", table_name="scores",
    s3_destination_key="monday/", full_refresh=full_refresh,
)
"""
    database = snowflake_fields["extra"]["database"]
    run = run_tasks(copy, conn=snowflake_conn, database=database, full_refresh=full_refresh)
    assert again(run, "add") == "success"
    assert db("SELECT v:n::int FROM lake.scores") == [(1,)]

    s3.put("monday/a.jsonl", '{"n": 2}')
    if not full_refresh:
        db("UPDATE lake.scores SET filename = 'another day'")
    assert again(run, "add") == "success"
    assert db("SELECT v:n::int FROM lake.scores WHERE filename <> 'another day'") == [(2,)]


OWN_CODE = """
from airflow_provider_edu.core import load
from tests.fixtures.aql import Database

@task
def add(ti=None):
    Database(conn)(f"DELETE FROM scores WHERE day = '{deleted}'")
    rows = File(path) if path else pa.table({"day": ["monday"], "n": [ti.try_number]})
    load(rows, Table("scores", conn), if_exists="append")

add()
"""


def test_a_retry_of_a_function_that_loads_files(run_tasks, duck_db, day):
    duck_db(TABLE)
    run = run_tasks(OWN_CODE, conn=duck_db.conn_id, path=str(day), deleted="no day")
    assert again(run, "add", clear=False) == "success"
    assert_loaded(duck_db, 1, 2)

    duck_db("UPDATE scores SET n = n + 2 WHERE day = 'monday'")
    assert again(run, "add", clear=False) == "failed"
    assert_loaded(duck_db, 3, 4)


def test_a_retry_of_a_function_whose_rows_differ_fails_until_it_is_cleared(run_tasks, duck_db):
    duck_db(TABLE)
    run = run_tasks(OWN_CODE, conn=duck_db.conn_id, path=None, deleted="monday")
    assert again(run, "add", clear=False) == "failed"
    assert again(run, "add") == "success"
    assert_loaded(duck_db, 3)


@pytest.mark.parametrize(
    ("name", "rows"), [("later.csv", "monday,1\nmonday,2\n"), ("day.csv", "monday,2\nmonday,1\n")]
)
def test_a_fresh_download_with_another_name_or_order_adds_nothing(run_tasks, duck_db, day, name, rows):
    duck_db(TABLE)
    run = run_tasks(DELETE + APPENDS["load_file"], conn=duck_db.conn_id, path=f"{day.parent}/*.csv")
    day.unlink()
    day.with_name(name).write_text(f"day,n\n{rows}")
    for task_ids in (["add"], ["delete", "add"]):
        assert again(run, *task_ids) == "success"
        assert_loaded(duck_db, 1, 2)


def test_a_retry_of_a_function_that_loads_from_a_temporary_folder(run_tasks, duck_db, day):
    duck_db(TABLE)
    code = OWN_CODE.replace("File(path)", "File(shutil.copy(path, f'{path}.{ti.try_number}'))")
    run = run_tasks(f"import shutil{code}", conn=duck_db.conn_id, path=str(day), deleted="no day")
    day.with_suffix(".csv.1").unlink()
    assert again(run, "add", clear=False) == "success"
    assert_loaded(duck_db, 1, 2)


def test_a_file_that_equals_another_task_s_is_still_loaded(run_tasks, duck_db, day):
    duck_db(TABLE)
    both = """
add = lambda name: aql.load_file(File(f"{folder}/{name}.csv"), Table("scores", conn), name, "append")
add("day") >> add("twin")
"""
    run = run_tasks(both, failing=["twin"], conn=duck_db.conn_id, folder=str(day.parent))
    day.with_name("twin.csv").write_text(day.read_text())
    assert again(run, "twin") == "success"
    assert_loaded(duck_db, 1, 1, 2, 2)


def test_a_file_that_moves_to_another_mapped_instance_is_not_doubled(run_tasks, duck_db, day):
    duck_db(TABLE)
    mapped = """
aql.LoadFileOperator.partial(task_id="add", output_table=Table("scores", conn), if_exists="append").expand(
    input_file=aql.get_file_list(folder + "/?.csv", None, task_id="list")
)
"""
    for n in (2, 3):
        day.with_name(f"{n}.csv").write_text(f"day,n\nmonday,{n}\n")
    run = run_tasks(mapped, conn=duck_db.conn_id, folder=str(day.parent))
    day.with_name("3.csv").unlink()
    day.with_name("1.csv").write_text("day,n\nmonday,1\n")
    again(run, "list")
    for index in (0, 1):
        again(run, "add", map_index=index)
    assert set(run.task_states.values()) == {"success"}
    assert_loaded(duck_db, 1, 2, 3)


def test_another_night_s_rows_do_not_pass_for_tonight_s(run_tasks, any_db):
    any_db("""
        CREATE TABLE roster (n INTEGER); INSERT INTO roster VALUES (1);
        CREATE TABLE scores (n INTEGER, day DATE DEFAULT CURRENT_DATE);
        INSERT INTO scores VALUES (1, DATE '2020-01-01')
    """)
    append = """
aql.append(source_table=Table("roster", conn), target_table=Table("scores"), columns=["n"], task_id="add")
"""
    run = run_tasks(append, conn=any_db.conn_id)
    assert (again(run, "add"), len(any_db.rows("scores"))) == ("success", 2)

    any_db("DELETE FROM scores WHERE day > DATE '2020-01-01'")
    assert again(run, "add") == "failed"
    any_db("DELETE FROM _edu_ledger")
    assert (again(run, "add"), len(any_db.rows("scores"))) == ("success", 2)


def test_a_cleared_task_whose_files_are_gone_fails(run_tasks, duck_db, day):
    duck_db(TABLE)
    append = APPENDS["load_file"].replace("if_exists", "delete_source=True, if_exists")
    run = run_tasks(DELETE + append, conn=duck_db.conn_id, path=str(day))
    assert again(run, "add", clear=False) == "success"
    assert again(run, "delete", "add") == "failed"
