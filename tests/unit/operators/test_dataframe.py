import pandas as pd
import polars as pl
import pyarrow as pa


def rendered_fields(run):
    from airflow.models.renderedtifields import RenderedTaskInstanceFields

    return {
        ti.task_id: RenderedTaskInstanceFields.get_templated_fields(ti)
        for ti in run.dag_run.get_task_instances()
    }


def test_annotations_pick_the_library_and_frames_stay_out_of_rendered_fields(run_tasks, duck_db, tmp_path):
    duck_db("CREATE TABLE t AS SELECT 'Marker' AS name, 1 AS n")
    (tmp_path / "a.csv").write_text("Name,Code\nMarker,007\n")
    run = run_tasks(
        """
        table, file = Table("t", "duckdb"), File(folder + "/a.csv")

        @aql.dataframe(columns_names_capitalization="upper")
        def kinds(a: pd.DataFrame, b: "pl.DataFrame", c: pa.Table | None, d, e: "DataFrame", f) -> dict:
            return {"a": a, "b": b, "c": c, "d": d, "e": e.CODE, "f": f}

        @aql.dataframe
        def count(frames: list[pl.DataFrame], ti):
            return [ti.task_id, *(frame.height for frame in frames)]

        found = kinds(table, file, table, table, aql.load_file(file), "{{ dag.dag_id[:3] }}")
        count([found["a"], found["c"]])
        count.override(task_id="mapped").expand(frames=task(lambda: [[]], task_id="lists")())
        aql.export_to_file(found["b"], File(folder + "/out.csv"))
        aql.check_column(found["a"], {"N": {"max": {"equal_to": 1}}})
        aql.transform(lambda frame: "SELECT * FROM {{ frame }}", task_id="sql", conn_id="duckdb")(found["c"])
        aql.append(source_table=found["a"], target_table=table)
        aql.cleanup([found["a"]])
        """,
        failing=["append_table"],
        folder=str(tmp_path),
    )
    found = run.xcom("kinds")
    assert [type(found[key]) for key in "abce"] == [pd.DataFrame, pl.DataFrame, pa.Table, pd.Series]
    assert (list(found["a"]), found["d"].name, list(found["e"]), found["f"]) == (
        ["NAME", "N"],
        "t",
        ["007"],
        "aql",
    )
    assert run.xcom("count") == ["count", 1, 1]
    assert (tmp_path / "out.csv").read_text() == '"NAME","CODE"\n"Marker","007"\n'
    shown = rendered_fields(run)
    assert shown["export_to_file"]["input_data"] == "<DataFrame>"
    assert "Marker" not in str(shown)


def test_an_oversized_result_fails_where_it_is_made_and_names_the_setting(
    run_tasks, duck_db, tmp_path, monkeypatch
):
    monkeypatch.setenv("AIRFLOW__EDU__MAX_XCOM_KB", "10")
    (tmp_path / "a.csv").write_text("n\n" + "123456\n" * 5000)
    run = run_tasks(
        """
        @aql.dataframe
        def big(wrap):
            frame = pd.DataFrame({"n": range(5000)})
            return {"frame": frame, "nested": {"inside": [frame]}, "list": list(frame.n)}[wrap]

        for wrap in ("frame", "nested", "list"):
            big.override(task_id=wrap)(wrap)
        big("frame", output_table=Table("fits", "duckdb"))
        aql.load_file(File(folder + "/a.csv"))
        aql.run_raw_sql(lambda: "FROM range(5000)", task_id="raw", conn_id="duckdb", results_format="list")()
        """,
        failing=["frame", "nested", "list", "load_file", "raw"],
        folder=str(tmp_path),
    )
    assert all("[edu] max_xcom_kb" in str(error) for error in run.errors.values())
    assert "output_table" in str(run.errors["frame"])
    assert duck_db("SELECT COUNT(*) FROM fits") == [(5000,)]


def test_results_go_to_tables(run_tasks, any_db):
    any_db(
        "CREATE TABLE t (id BIGINT, score DECIMAL(5,2));"
        "INSERT INTO t VALUES (9007199254740993, 1.10), (NULL, 2)"
    )
    run_tasks(
        """
        @aql.dataframe(if_exists="append")
        def same(frame: pd.DataFrame, keep=2):
            return frame.assign(score=frame.score * 2.0).head(keep)

        t, copy = Table("t", conn), Table("copy")
        same(t, output_table=copy) >> same(t, output_table=copy)
        same(t, 0, output_table=Table("none"))
        """,
        conn=any_db.conn_id,
    )
    assert any_db.rows("copy") == [(9007199254740993, 2.2)] * 2 + [(None, 4.0)] * 2
    assert any_db.rows("none") == []
