"""Append and merge as tasks. What the warehouses themselves guarantee is in their contract suite."""

from airflow_provider_edu.exceptions import ColumnMismatchError


def test_one_casing_rule_holds_through_load_transform_merge_and_dataframe(run_tasks, any_db, tmp_path):
    (tmp_path / "a.csv").write_text('Student ID,Order,"Say ""hi""",Größe,studentName\n007,1,a,2,b\n')
    run = run_tasks(
        """
        @aql.transform
        def unquoted(table):
            return "SELECT t.*, student_id AS again FROM {{ table }} t"

        @aql.dataframe
        def shout(frame: pd.DataFrame):
            return frame.assign(**{"Names Seen": " ".join(frame.columns)})

        loaded = aql.load_file(File(folder + "/a.csv"), Table('Select "from" größe', conn))
        merged = aql.merge(
            source_table=unquoted(loaded),
            target_table=Table("order"),
            target_conflict_columns=["Student ID"],
            columns=["ORDER", 'Say "hi"', "Größe", "studentName", "again"],
            if_conflicts="update",
        )
        aql.check_column(merged, {"Order": {"max": {"equal_to": 1}}, "Größe": {"min": {"equal_to": 2}}})
        shout(merged, output_table=Table("result")) >> aql.drop_table(loaded)
        """,
        conn=any_db.conn_id,
        folder=str(tmp_path),
    )
    row = {"order": 1, "say_hi": "a", "größe": 2, "studentname": "b", "again": "007", "student_id": "007"}
    assert any_db.read("result") == [{**row, "names_seen": " ".join(row)}]
    assert run.xcom("load_file").name not in any_db.tables()


def test_append_matches_by_name_and_a_retry_after_the_commit_adds_nothing(run_tasks, any_db):
    any_db("""
        CREATE TABLE source (b INTEGER, a INTEGER); INSERT INTO source VALUES (2, 1);
        CREATE TABLE same (a INTEGER, b INTEGER); CREATE TABLE other (a INTEGER, c INTEGER, d INTEGER)
    """)
    run = run_tasks(
        """
        def die_once(context, result):
            assert context["ti"].try_number > 1

        def append(name, target, **more):
            aql.append(task_id=name, source_table=Table("source", conn), target_table=Table(target), **more)

        append("retried", "same", post_execute=die_once, retries=1, retry_delay=0)
        append("renamed", "other", columns={"a": "a", "b": "C"})
        append("drift", "other")
        append("unknown", "other", columns=["a", "b"])
        append("mistyped", "other", columns=["z"])
        """,
        failing=["drift", "unknown", "mistyped"],
        conn=any_db.conn_id,
    )
    assert (any_db.rows("same"), any_db.rows("other")) == ([(1, 2)], [(1, 2, None)])
    assert isinstance(run.errors["drift"], ColumnMismatchError)
    assert (run.errors["drift"].gone, run.errors["drift"].new, run.errors["unknown"].new) == (
        ["c", "d"],
        ["b"],
        ["b"],
    )
    assert "no column z" in str(run.errors["mistyped"])


def test_merge_options(run_tasks, duck_db, pg_db):
    duck_db("CREATE TABLE source AS FROM (VALUES (1, 'old', 1), (1, 'new', 3), (2, 'added', 1)) t(k, v, day)")
    for name in ("updated", "ignored", "refused"):
        pg_db(f"CREATE TABLE {name} AS SELECT 1 AS id, 'had' AS value, 2 AS day, 'kept' AS note")
    run = run_tasks(
        """
        def merge(name, mode, target=None, key=["id"], newest_by="day"):
            aql.merge(
                task_id=name,
                source_table=Table("source", "duckdb"),
                target_table=Table(target or name, "postgres"),
                columns={"k": "id", "v": "value"},
                target_conflict_columns=key,
                if_conflicts=mode,
                newest_by=newest_by,
            )

        merge("updated", "update")
        merge("ignored", "ignore")
        merge("refused", "exception")
        merge("repeated", "update", "refused", newest_by=None)
        merge("keyless", "update", "refused", key="{{ '' }}")
        """,
        failing=["refused", "repeated", "keyless"],
    )
    assert pg_db.rows("updated") == [(1, "new", 3, "kept"), (2, "added", 1, None)]
    assert pg_db.rows("ignored") == [(1, "had", 2, "kept"), (2, "added", 1, None)]
    assert pg_db.rows("refused") == [(1, "had", 2, "kept")]
    assert "needs a key" in str(run.errors["keyless"])


def test_a_merge_into_another_warehouse_names_new_columns_as_a_load_does(run_tasks, duck_db, pg_db):
    pg_db('CREATE TABLE s AS SELECT 1 AS "Student ID", 2 AS "Score"')
    run_tasks("""
        key = {"target_conflict_columns": ["Student ID"], "if_conflicts": "update"}
        aql.merge(source_table=Table("s", "postgres"), target_table=Table("t", "duckdb"), **key)
    """)
    assert duck_db.read("t") == [{"student_id": 1, "score": 2}]
