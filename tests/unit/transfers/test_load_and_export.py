import sqlite3
from contextlib import closing


def test_load_file_passes_on_the_options_of_load(run_tasks, duck_db, disk):
    duck_db("CREATE TABLE t AS SELECT 0 AS a; CREATE TABLE emptied AS FROM t; CREATE TABLE kept AS FROM t")
    disk.put("in/a.csv", "a,b\n1,é\n2,x,extra\n".encode("latin-1"))
    disk.put("empty.csv", "a\n")
    disk.put("nested.ndjson", '{"a": {"b": 1}}\n')
    run = run_tasks(
        """
        aql.load_file(
            input_file=File(folder + "in/"),
            output_table=Table("t", "duckdb"),
            if_exists="append",
            add_columns=True,
            max_rejected=1,
            reject_file=File(folder + "{{ ti.task_id }}.csv"),
            delete_source=True,
            use_native_support=False,
            native_support_kwargs={"encoding": "latin-1"},
        )
        aql.load_file(File(folder + "empty.csv"), Table("emptied", "duckdb"), "allowed", allow_empty=True)
        aql.load_file(File(folder + "empty.csv"), Table("kept", "duckdb"), "refused")
        aql.load_file(File(folder + "nested.ndjson"), Table("nested", "duckdb"), ndjson_normalize_sep="__")
        aql.load_file(File(folder + "nested.ndjson"), task_id="frame", ndjson_normalize_sep="__")
        """,
        failing=["refused"],
        folder=disk.url(),
    )
    assert [run.xcom("load_file", key) for key in ("rows_read", "rows_loaded", "rows_rejected")] == [2, 1, 1]
    assert [duck_db.rows(name) for name in ("t", "emptied", "kept")] == [[(0, None), (1, "é")], [], [(0,)]]
    assert duck_db.read("nested") == run.xcom("frame").to_dict("records") == [{"a__b": 1}]
    assert disk.names() == ["empty.csv", "load_file.csv", "nested.ndjson"]


def test_export_reads_any_database_and_its_retry_isnt_stopped_by_its_own_file(
    run_tasks, add_connection, disk, tmp_path
):
    with closing(sqlite3.connect(tmp_path / "sis.db")) as database:
        database.executescript(
            "CREATE TABLE people (id, name); INSERT INTO people VALUES (1, 'None'), (NULL, NULL)"
        )
    add_connection("sis", conn_type="sqlite", host=str(tmp_path / "sis.db"))
    disk.put("taken.csv", "theirs")
    run = run_tasks(
        """
        def die_once(context, result):
            assert context["ti"].try_number > 1

        people, again = Table("people", "sis"), {"retries": 1, "retry_delay": 0}
        aql.export_to_file(people, File(folder + "people.csv"), post_execute=die_once, **again)
        aql.export_to_file(people, File(folder + "taken.csv"), task_id="taken", **again)
        query = Query("SELECT name FROM people WHERE id = :id", "sis", {"id": 1})
        aql.export_to_file(query, File(folder + "q.jsonl"))
        """,
        failing=["taken"],
        folder=disk.url(),
    )
    assert disk.get("people.csv") == b'"id","name"\n1,"None"\n,\n'
    assert disk.get("q.jsonl") == b'{"name":"None"}\n'
    assert disk.get("taken.csv") == b"theirs"
    assert run.xcom("export_to_file").path == disk.url("people.csv")
