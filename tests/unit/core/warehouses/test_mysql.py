"""A real MariaDB as a source, through the official hook and each driver that it can use."""

import datetime as dt
import json
import logging
import sys
import threading
import traceback
import uuid
from contextlib import closing, contextmanager
from decimal import Decimal
from importlib.util import find_spec

import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest

from airflow_provider_edu import File, Metadata, Table
from airflow_provider_edu.callables.sql import mssql_to_disk
from airflow_provider_edu.core import export, read
from airflow_provider_edu.exceptions import WarehouseError
from airflow_provider_edu.model import Query
from tests.fakes.mariadb import mariadb_program, mariadb_server
from tests.needs import need

pytestmark = pytest.mark.xdist_group("mariadb")

PASSWORD = "password-marker"


@pytest.fixture(scope="module")
def port():
    need(find_spec("airflow.providers.mysql"), "The MySQL provider")
    need(mariadb_program(), "MariaDB")
    with mariadb_server() as port:
        yield port


@pytest.fixture(params=["mysqlclient", "mysql-connector-python", "pymysql"])
def sis(request, port, add_connection, monkeypatch):
    """Runs statements as root in a new database, to which the connection ``sis`` leads."""
    import MySQLdb
    import pymysql

    name, client = f"test_{uuid.uuid4().hex}", request.param
    if client == "pymysql":  # As its install_as_MySQLdb() does.
        monkeypatch.setitem(sys.modules, "MySQLdb", pymysql)
        client = "mysqlclient"
    # This character set lacks emoji, and this cursor gives no tuples. Neither may matter.
    extra = {"client": client, "charset": "utf8", "cursor": "DictCursor"} if client == request.param else {}
    fields = {"conn_type": "mysql", "host": "127.0.0.1", "port": port, "login": name, "schema": name}
    add_connection("sis", password=PASSWORD, extra=extra, **fields)
    add_connection("wrong", password="wrong-marker", extra=extra, **fields)
    with closing(MySQLdb.connect(host="127.0.0.1", port=port, user="root", charset="utf8mb4")) as root:

        def run(*statements):
            for statement in (*statements, "COMMIT"):
                root.cursor().execute(statement)

        run(f"CREATE DATABASE {name}", f"GRANT ALL ON {name}.* TO {name} IDENTIFIED BY '{PASSWORD}'")
        run(f"USE {name}", "SET sql_mode = 'ALLOW_INVALID_DATES'")
        run.database = name
        yield run


def row(sql, **parameters):
    return [column[0].as_py() for column in read(Query(sql, "sis", parameters)).read_all().columns]


HUGE, WIDE = 2**64 - 1, f"{'9' * 35}.{'1' * 30}"
MOMENT = dt.datetime(2020, 1, 2, 3, 4, 5, 120)
#: A column's type, the values that it is given, and those that come out if they differ.
COLUMNS = [
    ("INT UNSIGNED", [0, 2**32 - 1], None),
    ("BIGINT UNSIGNED", [1, HUGE], ["1", str(HUGE)]),
    ("INT(5) ZEROFILL", [7, 12345], ["00007", "12345"]),
    ("TINYINT(1)", [2, -1], None),
    ("DECIMAL(65,30)", [Decimal(WIDE), Decimal(0)], None),
    ("DECIMAL(5,2)", [Decimal("0.50"), Decimal("-999.99")], None),
    ("DOUBLE", [0.1, 1e300], None),
    ("BIT(1)", [1, 0], None),
    ("BIT(16)", [49, 0x3130], None),  # As bytes, these look like digits.
    ("DATE", [dt.date(1, 1, 1), dt.date(9999, 12, 31)], None),
    ("DATE", ["2020-01-02", "0000-00-00"], None),
    ("DATE", ["2015-03-00", "2021-02-30"], None),
    ("DATETIME(6)", [MOMENT, MOMENT.replace(microsecond=0)], None),
    ("TIMESTAMP NULL", ["2020-01-02 03:04:05", "0000-00-00 00:00:00"], None),
    ("TIME(6)", [dt.time(8, 5), dt.time(23, 59, 59, 1)], None),
    ("TIME", ["08:05:00", "24:00:00"], None),
    ("TIME(1)", ["-00:00:01.5", "838:59:59.0"], None),
    ("YEAR", [1901, 2027], None),
    ("BLOB", [b"\xff\0", b""], None),
    ("VARBINARY(5)", [b"abc", b"007"], None),
    ("VARCHAR(9) COLLATE utf8mb4_bin", ["007 😀", ""], None),
    ("TEXT CHARACTER SET latin1", ["Zoë", "NULL"], None),
    ("JSON", ['{"a": 1.10}', "null"], None),
    ("SET('a', 'b')", ["a,b", ""], None),
]


def spelled(value):
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return str(value) if isinstance(value, int) else f"'{value}'"


def test_no_value_changes(sis, tmp_path):
    rows = zip(*([*map(spelled, given), "NULL"] for _, given, _ in COLUMNS), strict=True)
    sis(f"CREATE TABLE t ({', '.join(f'c{n} {kind}' for n, (kind, *_) in enumerate(COLUMNS))})")
    sis(*(f"INSERT INTO t VALUES ({', '.join(values)})" for values in rows))

    export(Table("t", "sis"), File(f"{tmp_path}/t.parquet"))

    found = pyarrow.parquet.read_table(tmp_path / "t.parquet").to_pydict().values()
    assert list(found) == [[*(expected or given), None] for _, given, expected in COLUMNS]


def test_a_computed_bit_is_not_guessed_at(sis):
    sis("CREATE TABLE t (flag BIT(1))", "INSERT INTO t VALUES (1)")
    with pytest.raises(WarehouseError, match=r"'most' is a computed BIT.*Cast it AS UNSIGNED"):
        row("SELECT MAX(flag) AS most FROM t")
    assert row("SELECT CAST(MAX(flag) AS UNSIGNED) FROM t") == [1]


def test_names_are_quoted(sis, tmp_path):
    sis("CREATE TABLE `a ``b.%s` AS SELECT '007' AS `select :x`", "CREATE TABLE `order` AS SELECT 1 AS n")

    export(Table("a `b.%s", "sis", Metadata(database=sis.database)), File(f"{tmp_path}/a.csv"))
    mssql_to_disk("sis", ["`a ``b.%s`", f"{sis.database}.order"], f"{tmp_path}/both.jsonl")

    assert (tmp_path / "a.csv").read_text() == '"select :x"\n"007"\n'
    lines = (tmp_path / "both.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [{"select :x": "007"}, {"n": 1}]


@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES"])
def test_bound_values_arrive_as_they_are(sis, mode):
    values = ["it's 5% %s :v0 😀", "C:\\' OR 1 -- é", b"\xff'", None, -1, Decimal("1E-10")]
    values += [MOMENT, MOMENT.date(), MOMENT.time()]
    named = {f"v{n}": value for n, value in enumerate(values)}
    assert row(f"SET sql_mode = '{mode}'; SELECT :{', :'.join(named)}", **named) == values


def test_a_bound_time_keeps_its_zone_and_a_list_serves_in(sis):
    sql = "SET time_zone = '-06:00'; SELECT :utc, :utc + :shift, 2 IN :some, 2 IN :none, 2 NOT IN :none"
    found = row(sql, utc=MOMENT.replace(tzinfo=dt.UTC), shift=dt.timedelta(hours=-1), some=[1, 2], none=[])
    assert found == [MOMENT - dt.timedelta(hours=6), MOMENT - dt.timedelta(hours=7), 1, 0, 1]


def test_strings_and_comments_are_left_alone(sis):
    sql = r"""
        /*!40101 SET @a = 2 */; # it's :x;
        SELECT '5% %(x)s \' :x;', "\":x;" AS `:x;`, 1--:x, /* :x; */ @a /*! + 1 */
    """
    assert row(sql, x=3) == ["5% %(x)s ' :x;", '":x;', 4, 3]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT grade FROM pupils", "Unknown column 'grade'"),
        ("SELECT * FROM pupil", "Table 'pupil' doesn't exist"),
        ("SELECT * FROM mysql.user", "SELECT command denied"),
        ("SELECT name FROM WHERE name = :name", "error in your SQL syntax"),
        ("SELECT name FROM WHERE name = :long", "error in your SQL syntax"),  # The server cuts it short.
        ("INSERT INTO pupils SELECT * FROM pupils; SELECT 1", "error 1062"),
        ("SELECT EXTRACTVALUE('<a/>', CONCAT('!', name)) FROM pupils", "error 1105"),
        ("SET @a = (SELECT CONCAT('SELECT `', name, '`') FROM pupils); EXECUTE IMMEDIATE @a", "error 1054"),
    ],
)
def test_errors_and_debug_logs_hold_no_value(sis, sql, message, caplog):
    sis("CREATE TABLE pupils (name VARCHAR(20) PRIMARY KEY)", "INSERT INTO pupils VALUES ('Zebulon-marker')")
    for name in (None, "mysql.connector"):
        caplog.set_level(logging.DEBUG, name)
    with pytest.raises(WarehouseError, match=message) as raised:
        row(sql, name="Zebulon" + "-marker", long="Zebulon" * 20)
    shown = "".join(traceback.format_exception(raised.value.with_traceback(None))) + caplog.text
    assert "Zebulon" not in shown
    assert "marker" not in shown


def test_a_refused_login_is_named(sis):
    with pytest.raises(WarehouseError, match=r"Can't connect to 'wrong'.*Access denied") as raised:
        read(Table("t", "wrong"))
    assert "marker" not in str(raised.value)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT EXP(seq / 100) FROM seq_1_to_80000", "error 1690"),
        ("SET max_statement_time = 0.2; SELECT seq, SLEEP(seq > 9000) FROM seq_1_to_9999", "error 1969"),
    ],
)
def test_a_query_that_fails_after_many_rows_leaves_no_file(sis, tmp_path, sql, message):
    with pytest.raises(WarehouseError, match=message):
        export(Query(sql, "sis"), File(f"{tmp_path}/a.csv"))
    assert list(tmp_path.iterdir()) == []


@contextmanager
def memory_samples():
    """Sample the whole process, since tracemalloc doesn't see what a driver's C library holds."""
    process, done = psutil.Process(), threading.Event()
    pa.default_memory_pool().release_unused()
    samples = [process.memory_info().rss]

    def sample():
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def test_memory_does_not_grow_with_the_result(sis, tmp_path):
    photographs = Query("SELECT seq, REPEAT(X'FF', 40000) FROM seq_1_to_10000", "sis")  # 400 MB
    with memory_samples() as samples:
        export(photographs, File(f"{tmp_path}/a.parquet"))
    assert pyarrow.parquet.read_metadata(tmp_path / "a.parquet").num_rows == 10_000
    assert max(samples) - samples[0] < 250 << 20
