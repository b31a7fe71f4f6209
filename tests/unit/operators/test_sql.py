from airflow_provider_edu.exceptions import CheckError, ConfigurationError

AWKWARD = "O'Brien \\ %s :name {{ 7 * 7 }}'); DROP TABLE people; --"


def test_arguments_are_bound_and_the_sql_survives(run_tasks, any_db):
    any_db(
        "CREATE TABLE people (id INTEGER, name VARCHAR(80)); INSERT INTO people VALUES (1, 'a%'), (2, 'b')"
    )
    run = run_tasks(
        '''
        @task
        def from_xcom():
            return [awkward]

        @aql.transform(parameters={"least": 0, "code": "{{ params.code }}"})
        def pick(people, text, ids, nothing=None, extra=False):
            return """
                -- Don't lose :this comment; or {{ text }} here.
                SELECT id, {{ text }} AS said, {{ code }} AS code, '50% :ids' AS kept,
                    {{ ids[0] }}::int AS one
                {% if extra or nothing is not none %}, broken{% endif %}
                FROM {{ people }}
                WHERE name LIKE '%a%' AND id IN {{ ids }} AND id > :least AND id < {{ most }};
            """, {"most": 9}

        people = Table("people", conn)
        pick.partial(people=people, ids=[1, 2], output_table=Table("mapped")).expand(text=from_xcom())
        pick(people, literal(awkward), [1], output_table=Table("direct"))
        ''',
        dag="render_template_as_native_obj=True, params={'code': 255901}",
        conn=any_db.conn_id,
        awkward=AWKWARD,
    )
    assert any_db.rows("mapped") == any_db.rows("direct") == [(1, AWKWARD, "255901", "50% :ids", 1)]
    assert run.xcom("pick__1").conn_id == any_db.conn_id


def test_a_bad_query_leaves_the_old_table_and_mistakes_are_named(run_tasks, duck_db, postgres_conn):
    duck_db("CREATE TABLE kept AS SELECT 1 AS n")
    named = {
        "bad": "missing",
        "quoted": "inside quotes",
        "in_name": "or a name",
        "no_conn": "needs a conn_id",
        "two_conns": "several connections (duckdb, postgres)",
        "foreign": "is on duckdb",
        "unnamed": "without a name",
        "blank": "rendered as empty",
        "no_sql": "must return SQL",
        "no_file": "template_searchpath",
    }
    run = run_tasks(
        """
        def sql(name, text, *args, **kwargs):
            aql.transform(lambda a=None, b=None: text, task_id=name)(*args, **kwargs)

        kept = Table("kept", "duckdb")
        sql("bad", "SELECT missing FROM {{ a }}", kept, output_table=kept)
        sql("quoted", "SELECT '%{{ b }}%' FROM {{ a }}", kept, "x")
        sql("in_name", "SELECT * FROM t_{{ a }}", 2024, conn_id="duckdb")
        sql("no_conn", "SELECT 1")
        sql("two_conns", "SELECT 1", kept, Table("t", "postgres"))
        sql("foreign", "FROM {{ a }}", kept, conn_id="postgres")
        sql("unnamed", "FROM {{ a }}", Table(conn_id="duckdb"))
        sql("blank", "SELECT 1", output_table=Table("{{ '' }}", "duckdb"))
        sql("no_sql", None, kept)
        sql("no_file", "missing.sql", kept)
        """,
        failing=list(named),
    )
    assert duck_db.rows("kept") == [(1,)]
    for task_id, words in named.items():
        assert words in str(run.errors[task_id])


def test_files_frames_modifiers_and_other_connections(run_tasks, duck_db, pg_db, tmp_path):
    (tmp_path / "q.sql").write_text("-- first\nSELECT n * {{ factor }} AS n -- second\nFROM {{ source }}\n")
    (tmp_path / "n.csv").write_text("n\n5\n")
    run_tasks(
        """
        @aql.transform(conn_id="duckdb", schema="made here")
        def both(frame, file, run_id):
            return "FROM {{ frame }} UNION FROM {{ file }} UNION FROM {{ frame }} UNION FROM session"

        before, after = "CREATE TEMP TABLE session AS SELECT 7", "CREATE TABLE after (n INT)"
        modifier = aql.QueryModifier([before], [after])
        rows = both(pd.DataFrame({"n": [1]}), File(f"{folder}/n.csv"), query_modifier=modifier)
        aql.transform_file("q.sql", parameters={"source": rows, "factor": 2}, output_table=Table("twice"))
        aql.transform_file(
            f"{folder}/q.sql",
            parameters={"source": rows, "factor": 3},
            op_kwargs={"output_table": Table("thrice", "postgres")},
        )
        aql.cleanup()
        """,
        dag="template_searchpath=folder",
        folder=str(tmp_path),
    )
    assert sorted(duck_db.rows("twice")) == [(2,), (10,), (14,)]
    assert sorted(pg_db.rows("thrice")) == [(3,), (15,), (21,)]
    assert (duck_db.tables(), duck_db.tables(schema="made here")) == (["after", "twice"], [])


def test_raw_sql_results(run_tasks, postgres_conn):
    run = run_tasks(
        """
        def raw(name, text="SELECT * FROM {{ t }} ORDER BY n", **options):
            return aql.run_raw_sql(lambda t: text, task_id=name, **options)(Table("t", "postgres"))

        made = raw("ddl", "CREATE TABLE t (n INT, s TEXT); INSERT INTO {{ t }} VALUES (1, 'a'), (2, NULL)")
        values = aql.get_value_list("SELECT n FROM t ORDER BY n", "postgres")
        made >> [
            values,
            raw("rows", handler=lambda result: result.fetchall()),
            raw("named", handler=lambda result: [row.n for row in result]),
            raw("scalar", handler=lambda result: result.scalar()),
            raw("listed", results_format="list", response_size=2),
            raw("frame", results_format="pandas_dataframe"),
            raw("too_long", results_format="list", response_size=1),
            raw("bad_handler", handler=lambda result: 1 / 0),
            raw("no_rows", "CREATE TABLE other (n INT)", results_format="list", fail_on_empty=True),
            aql.get_value_list("SELECT generate_series(0, 1024)", "postgres", task_id="too_many"),
        ]
        task(lambda row: row[0] * 10, task_id="each").expand(row=values)
        """,
        failing=["too_long", "bad_handler", "no_rows", "too_many"],
    )
    assert run.xcom("rows") == run.xcom("listed") == [(1, "a"), (2, None)]
    assert (run.xcom("named"), run.xcom("scalar"), list(run.xcom("frame").n)) == ([1, 2], 1, [1, 2])
    assert run.xcom("each", map_index=1) == 20
    assert isinstance(run.errors["bad_handler"], ZeroDivisionError)
    assert isinstance(run.errors["too_long"], CheckError)
    assert "max_map_length" in str(run.errors["too_many"])


def test_shared_references_are_rendered_per_task_and_announce_their_asset(run_tasks, duck_db, tmp_path):
    for index in (0, 1):
        (tmp_path / f"{index}.csv").write_text(f"n\n{index}\n")
    run = run_tasks(
        """
        shared = File(folder + "/{{ ti.map_index }}.csv")
        aql.LoadFileOperator.partial(input_file=shared, output_table=Table("all", "duckdb")).expand(
            if_exists=["append", "append"]
        )
        path = task(lambda: folder + "/{{ 0 }}.csv", task_id="path")()
        aql.load_file(File(path), Table("t", "duckdb"), "once")
        aql.load_file("0.csv", Table("t", "duckdb"), "no_file")
        """,
        failing=["once", "no_file"],
        folder=str(tmp_path),
    )
    assert duck_db.rows("all") == [(0,), (1,)]
    assert "{{ 0 }}.csv" in str(run.errors["once"])
    assert isinstance(run.errors["no_file"], ConfigurationError)

    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        events = session.scalars(select(AssetEvent).where(AssetEvent.source_dag_id == run.dag.dag_id))
        assert {event.uri for event in events} == {"x-edu+table://duckdb/all"}


def test_several_statements_commit_together_or_not_at_all(run_tasks, any_db):
    any_db("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
    run = run_tasks(
        """
        def raw(name, text):
            return aql.run_raw_sql(lambda: text, task_id=name, conn_id=conn, results_format="list")()

        raw("whole", "CREATE TABLE u (n INT); INSERT INTO u VALUES (2); SELECT n FROM u")
        raw("half", "DELETE FROM t; INSERT INTO t SELECT n FROM missing")
        raw("open", "BEGIN; INSERT INTO t VALUES (3)")
        """,
        failing=["half", "open"],
        conn=any_db.conn_id,
    )
    assert (any_db.rows("t"), any_db.rows("u"), run.xcom("whole")) == ([(1,)], [(2,)], [(2,)])
    assert "without a COMMIT" in str(run.errors["open"])


def test_filters_and_tests_see_the_real_values(run_tasks, postgres_conn):
    run = run_tasks(
        """
        def raw(name, text, *args):
            options = {"task_id": name, "conn_id": "postgres", "results_format": "list"}
            aql.run_raw_sql(lambda a=None, b=None, c=None: text, **options)(*args)

        values = "{{ a | int }}, {{ b | lower }}, {{ c | map('upper') | join(' || ') }}"
        values += "{% if a is string and 'BR' in b %}, 1{% endif %}"
        raw("filters", f"SELECT {values}", "5", "O'BR", ["x", "y"])
        raw("attribute", "SELECT {{ a.name }}", Table("t"))
        raw("time", "SELECT TIME '01:00'")
        raw("alone", "CREATE TABLE t (n INT); VACUUM t; CREATE INDEX CONCURRENTLY i ON t (n)")
        """,
        failing=["attribute", "time"],
    )
    assert run.xcom("filters") == [(5, "o'br", "XY", 1)]
    assert all(isinstance(error, ConfigurationError) for error in run.errors.values())


def test_an_empty_list_fits_any_type_and_a_joined_list_is_one_text(run_tasks, postgres_conn, pg_db):
    run_tasks(
        '''
        @aql.transform(conn_id=conn)
        def pick(empty, years):
            return """
                SELECT 1 IN {{ empty }} AS is_in, 1 NOT IN {{ empty }} AS is_out,
                    {{ years | join('-') }} AS school_year,
                    27 = {{ years | join(' OR 27 = ') }} AS is_listed
            """

        pick([], [2026, 27], output_table=Table("picked"))
        ''',
        conn=postgres_conn,
    )
    assert pg_db.rows("picked") == [(False, True, "2026-27", True)]
