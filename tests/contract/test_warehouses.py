"""What every warehouse does. Each test runs on all four."""

import datetime as dt
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded, LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Append, Merge, Replace, ReplaceScope
from airflow_provider_edu.exceptions import (
    CheckError,
    ColumnMismatchError,
    ConfigurationError,
    EduError,
    WarehouseError,
)
from airflow_provider_edu.model import Metadata, Query, Table

T = Table("scores")
MARKER = "Zebulon Quixote"


def rows(**columns):
    return pa.table(columns).to_reader()


def contents(warehouse, table=T):
    return sorted((tuple(row.values()) for row in warehouse.read(table).read_all().to_pylist()), key=repr)


def names(warehouse, metadata=None):
    return [table.name for table in warehouse.tables(metadata or Metadata())]


def entry(load_id, **fields):
    return lambda: [LedgerEntry(load_id, **fields)]


def together(conn_id, *jobs):
    """Run each job on a connection of its own, all at once, and return their errors."""
    start = threading.Barrier(1 if conn_id == "duckdb" else len(jobs))

    def run(job):
        with open_warehouse(conn_id) as warehouse:
            start.wait(60)
            job(warehouse)

    with ThreadPoolExecutor(len(jobs)) as pool:
        return [error for future in [pool.submit(run, job) for job in jobs] if (error := future.exception())]


class TestValues:
    def test_every_type_comes_back_as_it_went_in(self, warehouse):
        sent = pa.table(
            {
                "id": [1, -(2**63) + 1, None],
                "text": ["007", "", None],
                "odd": ["\\N", ' it\'s "é" \\ 名\n', "NULL"],
                "amount": pa.array([Decimal("1.50"), Decimal("-12345678901234567890.01"), None]),
                "ratio": [0.1, 1e300, None],
                "passed": [True, False, None],
                "born": [dt.date(2015, 2, 1), dt.date(9999, 12, 31), None],
                "began": [dt.time(8, 15, 0, 123456), dt.time(0), None],
                "seen": [dt.datetime(2026, 3, 8, 2, 30, 0, 1), dt.datetime(1969, 1, 1), None],
                "sent": pa.array([dt.datetime(2026, 3, 8, tzinfo=dt.UTC), None, None]),
                "raw": [b"\0\xff", b"", None],
            }
        )
        warehouse.write(T, sent.to_reader(), Replace())
        assert warehouse.schema_of(T) == sent.schema
        found = warehouse.read(T).read_all().sort_by("id")
        assert (found.to_pydict(), found.schema) == (sent.sort_by("id").to_pydict(), sent.schema)
        assert warehouse.query("SELECT * FROM scores WHERE 1 = 0").read_all() == sent.slice(0, 0)

    def test_the_raw_table_holds_json(self, warehouse):
        documents = [{"Student ID": "007", "a\\b": ["é", 1.5]}, None]
        v = pa.array([d and json.dumps(d) for d in documents], pa.json_())
        for mode in (Append(), ReplaceScope({"n": 2})):
            warehouse.write(T, rows(n=[1, 2] if mode == Append() else [2, 3], v=v), mode)
        assert (
            warehouse.schema_of(T).field("v").type == warehouse.read(T).schema.field("v").type == pa.json_()
        )
        found = [(n, text and json.loads(text)) for n, text in contents(warehouse)]
        assert found == [(1, documents[0]), (2, documents[0]), (3, None)]

    def test_a_dataframes_types_are_stored(self, warehouse):
        sent = rows(
            category=pa.array(["a"]).dictionary_encode(),
            small=pa.array([255], pa.uint8()),
            huge=pa.array([2**64 - 1], pa.uint64()),
            empty=pa.nulls(1),
            moment=pa.array([1000], pa.timestamp("ns", "America/Chicago")),
            key=pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
            nested=[[{"a": 1}]],
        )
        warehouse.write(T, sent, Replace())
        [(*plain, nested)] = contents(warehouse)
        moment = dt.datetime(1970, 1, 1, 0, 0, 0, 1, dt.UTC)
        assert plain == ["a", 255, 2**64 - 1, None, moment, str(uuid.UUID(int=1))]
        assert json.loads(nested) == [{"a": 1}]
        with pytest.raises(CheckError, match="'moment' has a value that would change"):
            warehouse.write(T, rows(moment=pa.array([1], pa.timestamp("ns"))), Replace())

    def test_a_table_made_by_hand_keeps_its_types(self, warehouse, warehouse_conn):
        warehouse.execute("CREATE TABLE scores (code CHAR(4), n INT, amount NUMERIC(6,2), seen TIMESTAMP)")
        sent = rows(amount=[Decimal("1.5")], code=["ab"], n=[7], seen=[dt.date(2026, 1, 2)])
        warehouse.write(T, sent, Append())
        assert contents(warehouse) == [("ab", 7, Decimal("1.50"), dt.datetime(2026, 1, 2))]
        schema = warehouse.schema_of(T)
        assert schema.field("amount").type == pa.decimal128(6, 2)
        assert warehouse.query("SELECT SUM(amount) FROM scores").read_all()[0].to_pylist() == [Decimal("1.5")]
        if warehouse_conn != "duckdb":  # It keeps no lengths.
            assert list(schema.field("code").metadata.values()) == [b"4"]
            with pytest.raises(CheckError, match=r"(?i)code"):
                warehouse.write(T, Query("SELECT 'abcd ' AS code, 1 AS n"), Merge(["n"]))

    def test_values_that_would_change_between_tables_are_refused(self, warehouse):
        warehouse.execute("CREATE TABLE scores (n BIGINT, d DECIMAL(6,2), born DATE, seen TIMESTAMP)")
        good = {"n": "'7'", "d": "'1.5'", "born": "'2026-01-02'", "seen": "'2026-01-02 03:04:05'"}

        def append(**values):
            select = ", ".join(f"{value} AS {name}" for name, value in (good | values).items())
            warehouse.write(T, Query(f"SELECT {select}"), Append())

        for name, value in [
            ("n", "1.5"),
            ("n", "'007'"),
            ("n", f"'{MARKER}'"),
            ("d", "1.005"),
            ("d", "'01.5'"),
            ("d", "'1.005'"),
            ("born", "CAST('2026-01-02 03:04:05' AS TIMESTAMP)"),
            ("seen", "'2026-01-02 03:04:05+02:00'"),
        ]:
            with pytest.raises(CheckError, match=f"(?i)in column '{name}'") as error:
                append(**{name: value})
            assert MARKER not in str(error.value)
        append()
        assert contents(warehouse) == [
            (7, Decimal("1.5"), dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3, 4, 5))
        ]


class TestNames:
    def test_odd_names_work_in_every_mode(self, warehouse):
        table = Table('Odd "ta\'ble"; 成绩', metadata=Metadata(schema="a schema"))
        columns = ["order", "first name", 'say "hi"', "it's", "имя", "100%", ":x"]
        for mode in (Replace(), Replace(), Append(), Merge(["order"]), ReplaceScope({"имя": "none"})):
            sent = pa.table([[uuid.uuid4().hex]] * len(columns), names=columns)
            warehouse.write(table, sent.to_reader(), mode, record=entry(uuid.uuid4().hex))
        found = warehouse.read(table).read_all()
        assert (found.column_names, found.num_rows) == (columns, 4)
        assert len(warehouse.ledger(table).history()) == 5
        warehouse.drop(table)
        assert names(warehouse, table.metadata) == ["_edu_ledger"]

    def test_lower_case_names_need_no_quotes_and_columns_match_in_any_case(self, warehouse, warehouse_conn):
        warehouse.write(T, rows(student_id=[1], **{"Mixed Case": ["a"]}), Replace())
        warehouse.write(T, rows(**{"mixed case": ["b"]}, STUDENT_ID=[2]), Append())
        found = warehouse.query("SELECT * FROM Scores WHERE Student_Id = 2").read_all().to_pylist()
        assert found == [
            {"student_id": 2, "mixed case" if warehouse_conn == "redshift" else "Mixed Case": "b"}
        ]
        with pytest.raises(CheckError, match="differ by more than case"):
            warehouse.write(T, rows(a=[1], A=[2]), Replace())

    def test_a_new_schema_does_not_become_the_default(self, warehouse):
        other = Table("scores", metadata=Metadata(schema="other"))
        warehouse.write(other, rows(n=[1]), Replace())
        assert warehouse.schema_of(T) is None
        assert warehouse.tables(other.metadata, "sc") == [Table("scores", warehouse.conn_id, other.metadata)]
        assert warehouse.tables(other.metadata, "s_") == []


class TestSql:
    def test_only_named_parameters_outside_strings_and_comments_are_bound(self, warehouse):
        text = "x'; DROP TABLE t; -- \\' 100% :n"
        found = warehouse.execute(
            """
            CREATE TABLE t (a VARCHAR(99)); -- it's :text;
            INSERT INTO t VALUES (:text); /* ; ' :text */
            SELECT a, ':text;%' AS b, 1-:n AS c, '2'::INT AS d, :day AS e FROM t WHERE 3 IN :some; -- end
            """,
            {"text": text, "n": -1, "INT": 0, "day": dt.date(2026, 1, 2), "some": [2, 3]},
        )
        assert found.read_all().to_pylist() == [
            {"a": text, "b": ":text;%", "c": 2, "d": 2, "e": dt.date(2026, 1, 2)}
        ]
        assert warehouse.execute("CREATE TABLE u (a INT)") is warehouse.execute("DROP TABLE u") is None
        assert warehouse.execute("DELETE FROM t WHERE a NOT IN :none", {"none": []}) is None
        assert contents(warehouse, Table("t")) == []

    def test_a_transaction_is_all_or_nothing(self, warehouse):
        warehouse.write(T, rows(n=[1]), Replace())
        with pytest.raises(WarehouseError), warehouse.transaction():
            warehouse.execute("DELETE FROM scores; SELECT * FROM scores; SELECT * FROM missing")
        assert contents(warehouse) == [(1,)]

    def test_a_result_survives_later_statements(self, warehouse):
        warehouse.write(T, rows(n=range(2500)), Replace())
        unread = warehouse.read(T)
        warehouse.read(T).read_next_batch()
        assert warehouse.write(Table("other"), warehouse.read(T), Replace()) == 2500
        warehouse.drop(T)
        assert sorted(unread.read_all()["n"].to_pylist()) == list(range(2500))

    def test_errors_name_what_is_wrong_and_never_a_value(self, warehouse, caplog):
        caplog.set_level(logging.DEBUG)
        warehouse.execute("CREATE TABLE strict (name VARCHAR(99), n INT NOT NULL)")
        warehouse.write(T, rows(name=[MARKER], n=pa.nulls(1, pa.int64())), Replace())
        messages = []
        for attempt in (
            lambda: warehouse.execute("SELECT CAST(name AS INT) FROM scores"),
            lambda: warehouse.query("SELECT CAST(name AS DATE) FROM scores").read_all(),
            lambda: warehouse.execute("SELECT 1 FROM scores WHERE n = :name", {"name": MARKER + "\"'"}),
            lambda: warehouse.execute("SELECT 1 FROM scores LIMIT 1 :name", {"name": "'\"" + MARKER}),
            lambda: warehouse.write(Table("strict"), T, Append()),
            lambda: warehouse.write(Table("strict"), warehouse.read(T), Append()),
            lambda: warehouse.execute("SELECT grade FROM scores WHERE name = :name", {"name": MARKER}),
            lambda: warehouse.execute("SELECT * FROM absences"),
        ):
            with pytest.raises(EduError) as error:
                attempt()
            assert error.value.__context__ is None
            assert "Zebulon" not in "".join(traceback.format_exception(error.value))
            messages.append(str(error.value).lower())
        assert "Zebulon" not in caplog.text
        assert "sqlstate 22" in messages[0]
        assert "grade" in messages[-2]
        assert "absences" in messages[-1]


class TestPublishing:
    @pytest.mark.parametrize("mode", [Replace(), ReplaceScope(), Append(), Merge(["n"])], ids=repr)
    def test_a_failure_leaves_the_old_rows_and_a_usable_connection(self, warehouse, mode):
        def breaking():
            yield pa.record_batch({"n": [2]})
            raise KeyError("broken")

        def refuse(staged, replaced):
            raise CheckError(f"{staged} for {replaced}")

        warehouse.write(T, rows(n=[1]), mode)
        with pytest.raises(KeyError, match="broken"):
            warehouse.write(
                T, pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), breaking()), mode
            )
        with pytest.raises(CheckError, match=f"2 for {int(isinstance(mode, Replace | ReplaceScope))}"):
            warehouse.write(T, rows(n=[3, 4]), mode, before_publish=refuse, record=entry("a"))
        with pytest.raises(CheckError):
            warehouse.write(Table("new"), rows(n=[3]), mode, before_publish=refuse)
        assert contents(warehouse) == [(1,)]
        assert warehouse.ledger(T).history() == []
        assert names(warehouse) == ["_edu_ledger", "scores"]

    def test_a_refused_row_undoes_the_delete(self, warehouse):
        warehouse.execute("CREATE TABLE scores (n BIGINT NOT NULL); INSERT INTO scores VALUES (1)")
        for mode in (Replace(), ReplaceScope()):
            with pytest.raises(WarehouseError, match="SQLSTATE 23"):
                warehouse.write(T, rows(n=[2, None]), mode)
            assert contents(warehouse) == [(1,)]

    def test_replace_takes_the_new_shape_and_may_read_its_own_table(self, warehouse):
        warehouse.write(T, rows(a=[1, 2], b=["x", "y"]), Replace())
        query = Query("SELECT b, a + :n AS c FROM scores WHERE a > 1; -- the rest go", parameters={"n": 1})
        assert warehouse.write(T, query, Replace()) == 1
        assert warehouse.read(T).read_all().to_pylist() == [{"b": "y", "c": 3}]
        assert warehouse.write(T, rows(z=pa.array([], pa.string())), Replace()) == 0
        assert warehouse.read(T).read_all().to_pydict() == {"z": []}

    def test_replace_keeps_a_view_or_names_it(self, warehouse):
        warehouse.write(T, rows(a=[1], b=["x"], c=[1]), Replace())
        warehouse.execute("CREATE VIEW report AS SELECT a, b FROM scores")
        warehouse.write(T, rows(a=[2], b=["y"], c=[1]), Replace())
        assert contents(warehouse, Table("report")) == [(2, "y")]
        warehouse.write(T, rows(a=pa.array([3], pa.int32()), b=["z"], c=["007"], d=[True]), Replace())
        with pytest.raises(CheckError, match=r"(?i)view .*report"):
            warehouse.write(T, rows(a=[4]), Replace())
        assert contents(warehouse, Table("report")) == [(3, "z")]
        assert warehouse.read(T).read_all().to_pylist() == [{"a": 3, "b": "z", "c": "007", "d": True}]

    def test_a_scope_replaces_only_its_own_rows(self, warehouse):
        warehouse.write(T, rows(tenant=["0123", "123", "123", None], year=[1, 1, 2, 1]), Append())
        nothing = pa.table({"tenant": ["x"], "year": [1]}).slice(0, 0)
        warehouse.write(T, nothing.to_reader(), ReplaceScope({"tenant": 123, "year": "1"}))
        warehouse.write(T, rows(tenant=pa.nulls(1), year=[3]), ReplaceScope({"TENANT": None}))
        assert contents(warehouse) == [("0123", 1), ("123", 2), (None, 3)]
        with pytest.raises(ConfigurationError, match="lacks: district"):
            warehouse.write(T, nothing.to_reader(), ReplaceScope({"district": "a"}))

    def test_new_and_missing_columns_are_listed_or_added(self, warehouse):
        warehouse.write(T, rows(a=[1], b=["x"]), Append())
        with pytest.raises(ColumnMismatchError) as error:
            warehouse.write(T, rows(c=["y"], a=[2]), Append())
        assert (error.value.gone, error.value.new) == (["b"], ["c"])
        warehouse.write(T, rows(c=["y"], a=[2]), Append(), add_columns=True)
        assert contents(warehouse) == [(1, "x", None), (2, None, "y")]


class TestMerge:
    def test_null_keys_match_and_columns_left_out_stay(self, warehouse):
        warehouse.write(T, rows(a=[0, None, None], b=["", "", None], v=[1, 2, 3], kept=list("xyz")), Append())
        for _ in range(2):
            warehouse.write(T, rows(b=["", None, None], a=[None, None, 0], v=[4, 5, 6]), Merge(["a", "b"]))
        assert contents(warehouse) == [
            (0, "", 1, "x"),
            (0, None, 6, None),
            (None, "", 4, "y"),
            (None, None, 5, "z"),
        ]

    def test_a_match_may_be_left_or_refused(self, warehouse):
        warehouse.write(T, rows(k=[MARKER], v=[1]), Merge(["k"], "exception"))
        with pytest.raises(CheckError, match=r"already has 1 of the keys \(k\)"):
            warehouse.write(T, rows(k=[MARKER, "b"], v=[2, 2]), Merge(["k"], "exception"))
        warehouse.write(T, rows(k=[MARKER, "c"], v=[3, 3]), Merge(["k"], "ignore"))
        assert contents(warehouse) == [(MARKER, 1), ("c", 3)]

    def test_text_picks_the_newest_only_if_it_sorts_right(self, warehouse):
        newest = Merge(["k"], newest_by="day")
        for days in (
            ["9/30/2026", "10/15/2026"],
            ["12/31/2026", "01/02/2027"],
            ["12152026", "01042027"],
            ["9", "10"],
        ):
            with pytest.raises(CheckError, match="compare day as text"):
                warehouse.write(T, rows(k=[1, 1], day=days), newest)
        for days in (["20252026", "20262027"], ["2026/12/31", "2027/01/02"], ["v1", "v2"]):
            warehouse.write(T, rows(k=[1, 1], day=days), newest)
            assert contents(warehouse) == [(1, days[1])]
            warehouse.drop(T)
        warehouse.write(T, rows(k=[1, 1], day=["2026-09-30", "2026-10-15 06:00"]), newest)
        with pytest.raises(CheckError, match="compare day as text"):
            warehouse.write(T, rows(k=[1], day=["20260101"]), newest)
        assert contents(warehouse) == [(1, "2026-10-15 06:00")]

    def test_repeated_keys_fail_unless_one_row_is_newest(self, warehouse):
        newest = Merge(["k"], newest_by="day")
        with pytest.raises(CheckError, match="repeat 2 of their keys"):
            warehouse.write(T, rows(k=[1, 1, None, None], day=[1, 2, 3, 4], v=list("abcd")), Merge(["k"]))
        with pytest.raises(CheckError, match="tie for the greatest day"):
            warehouse.write(T, rows(k=[1, 1], day=[1, 1], v=list("ab")), newest)
        assert warehouse.schema_of(T) is None
        warehouse.write(T, rows(k=[1, 1, 1, 2, 2], day=[None, 5, 4, 5, 5], v=list("abcdd")), newest)
        warehouse.write(T, rows(k=[1, 2], day=[4, 6], v=["late", "new"]), newest)
        assert contents(warehouse) == [(1, 5, "b"), (2, 6, "new")]
        for keys in ([], "k", ["absent"]):
            with pytest.raises(ConfigurationError):
                warehouse.write(T, rows(k=[1]), Merge(keys))


class TestLedger:
    def test_a_load_is_published_once_and_again_after_a_drop(self, warehouse):
        warehouse.write(T, rows(n=[1]), Append(), record=entry("a"))
        for mode in (Append(), Replace()):
            with pytest.raises(AlreadyLoaded):
                warehouse.write(T, rows(n=[2]), mode, record=entry("a"))
        warehouse.write(Table("other"), rows(n=[1]), Append(), record=entry("a"))
        assert contents(warehouse) == [(1,)]
        warehouse.execute("DROP TABLE scores")
        assert warehouse.ledger(T).find("a") == []
        warehouse.write(T, rows(n=[3]), Merge(["n"]), record=entry("a"))
        assert (contents(warehouse), len(warehouse.ledger(T).find("a"))) == ([(3,)], 1)

    def test_entries_go_with_their_rows(self, warehouse):
        def append(load_id, **fields):
            warehouse.write(T, rows(n=[1]), Append(), record=entry(load_id, rows_loaded=1, **fields))

        def loads():
            return [each.load_id for each in warehouse.ledger(T).history()]

        append("a")
        warehouse.write(T, Query("SELECT DISTINCT n FROM Scores"), Replace())
        warehouse.write(T, rows(n=[2]), ReplaceScope({"n": 2}))
        assert loads() == ["a"]
        namesake = Table(T.name, metadata=Metadata("other"))
        warehouse.write(namesake, rows(n=[2]), Replace())
        warehouse.write(T, namesake, Replace())
        append("a")
        warehouse.write(T, rows(n=[2]), ReplaceScope())
        append("a")
        append("b")
        append("c", feed="kept")
        warehouse.execute("DELETE FROM scores")
        append("a#2")
        assert loads() == ["c", "a#2"]
        assert warehouse.ledger(T).tries("a") == warehouse.ledger(T).find("a#2")

    def test_a_scope_may_hold_nulls_and_numbers_for_text(self, warehouse):
        warehouse.write(T, rows(tenant=["0123"], year=pa.nulls(1, pa.int64())), Append())
        assert warehouse.has_rows(T, {"TENANT": "0123", "year": None, "absent": 1})
        assert not warehouse.has_rows(T, {"tenant": 123})
        assert not warehouse.has_rows(Table("missing"))

    def test_entries_come_back_whole(self, warehouse):
        ledger = warehouse.ledger(T)
        assert (ledger.history(), ledger.last_cursor()) == ([], None)
        facts = {
            "feed": "map",
            "scope": {"tenant": "0123", "year": "2027"},
            "path": "s3://b/it's\\é.csv",
            "size": 2**40,
            "modified": dt.datetime(2026, 1, 2, 3, 4, 5, 6, dt.UTC),
            "version": '"etag"',
            "hash": "ab",
            "rows_read": 3,
            "rows_loaded": 2,
            "rows_rejected": 1,
            "columns": [f"a_question_with_a_very_long_name_that_goes_on_{n}" for n in range(1500)],
            "run_id": "run",
            "cursor": "2026",
        }
        warehouse.write(T, rows(n=[1]), Append(), record=entry("a", **facts))
        two_files = [LedgerEntry("b", feed="other", path=path) for path in "xy"]
        warehouse.write(T, rows(n=[1]), Append(), record=lambda: two_files)
        [found] = ledger.history("map", {"year": 2027, "tenant": "0123"})
        assert found == LedgerEntry("a", "scores", **facts, loaded_at=found.loaded_at)
        assert [each.path for each in ledger.last_load()] == ["x", "y"]
        assert (ledger.last_cursor(), ledger.last_cursor("other")) == ("2026", None)


class TestAtOnce:
    def test_loads_share_a_new_table_in_a_new_schema(self, warehouse_conn):
        table = Table("scores", metadata=Metadata(schema="fresh"))

        def load(tenant):
            sent, scope = rows(tenant=[tenant], **{tenant: [1]}), ReplaceScope({"tenant": tenant})
            return lambda w: w.write(table, sent, scope, add_columns=True, record=entry(tenant))

        assert together(warehouse_conn, *map(load, "abc")) == []
        with open_warehouse(warehouse_conn) as warehouse:
            assert [row[0] for row in contents(warehouse, table)] == list("abc")
            assert len(warehouse.ledger(table).history()) == 3

    def test_two_replaces_end_as_one_of_them(self, warehouse_conn):
        def replace(**columns):
            return lambda warehouse: warehouse.write(T, rows(**columns), Replace())

        assert together(warehouse_conn, replace(a=[1, 2]), replace(a=[3]), replace(b=["x"])) == []
        with open_warehouse(warehouse_conn) as warehouse:
            assert contents(warehouse) in ([(1,), (2,)], [(3,)], [("x",)])

    def test_two_attempts_at_one_load_publish_once(self, warehouse_conn):
        def attempt(warehouse):
            warehouse.write(T, rows(n=[1]), Append(), record=entry("same"))

        assert list(map(type, together(warehouse_conn, attempt, attempt))) == [AlreadyLoaded]
        with open_warehouse(warehouse_conn) as warehouse:
            assert contents(warehouse) == [(1,)]


# Is killed at each of the given steps of a write, on a table of its own each time.
KILLED_AT_EVERY_STEP = """
import itertools, os, signal, sys
import pyarrow as pa
from airflow_provider_edu.core.warehouses import connecting, open_warehouse
from airflow_provider_edu.core.warehouses.ledger import LedgerEntry
from airflow_provider_edu.core.warehouses.modes import ReplaceScope
from airflow_provider_edu.model import Table

conn_id, *steps = sys.argv[1:]
connecting._backend(connecting.connection_for(conn_id))

def die_at(step):
    def watch(frame, event, _):
        name = frame.f_code.co_name
        text = frame.f_locals.get("statement", "") if name == "_run" else name
        if event == "call" and text.startswith(step):
            os.kill(os.getpid(), signal.SIGKILL)
    return watch

for number, step in enumerate(steps):
    if not (child := os.fork()):
        with open_warehouse(conn_id) as warehouse:
            sys.setprofile(die_at(step))
            rows, record = pa.table({"n": [2]}).to_reader(), lambda: [LedgerEntry("a")]
            warehouse.write(Table(f"t{number}"), rows, ReplaceScope(), record=record)
            os.kill(os.getpid(), signal.SIGKILL)
    print("ended", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_a_retry_after_a_kill_ends_as_one_clean_run(warehouse_conn, request):
    steps = ["_approve", "COMMIT", "after the commit"]
    steps += {"redshift": ["COPY"], "snowflake": ["copy_into"]}.get(warehouse_conn, [])
    tables = [Table(f"t{number}") for number in range(len(steps))]
    with open_warehouse(warehouse_conn) as warehouse:
        for table in tables:
            warehouse.execute(f"CREATE TABLE {table} (n BIGINT); INSERT INTO {table} VALUES (1)")
    command = [sys.executable, "-c", KILLED_AT_EVERY_STEP, warehouse_conn, *steps]
    killed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert killed.stdout.count(f"ended {-signal.SIGKILL}") == len(steps), killed.stderr

    def staged_files():
        if "redshift_bucket" not in request.fixturenames:
            return 0
        bucket = request.getfixturevalue("redshift_bucket")
        return request.getfixturevalue("s3_client").list_objects_v2(Bucket=bucket)["KeyCount"]

    assert bool(staged_files()) == (warehouse_conn == "redshift" and "EDU_TEST_WAREHOUSE" not in os.environ)
    with open_warehouse(warehouse_conn) as warehouse:
        for step, table in zip(steps, tables, strict=True):
            done = bool(warehouse.ledger(table).find("a"))
            assert (done, contents(warehouse, table)) == (step == "after the commit", [(2 if done else 1,)])
            if not done:
                warehouse.write(table, rows(n=[2]), ReplaceScope(), record=entry("a"))
                assert contents(warehouse, table) == [(2,)]
        assert names(warehouse) == ["_edu_ledger", *(table.name for table in tables)]
    assert not staged_files()
