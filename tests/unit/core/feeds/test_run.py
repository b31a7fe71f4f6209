import json
import os
import shutil
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from airflow_provider_edu import File, Table
from airflow_provider_edu.core import LoadResult, read
from airflow_provider_edu.core.feeds.checks import OverdueError
from airflow_provider_edu.core.feeds.run import FeedRun
from airflow_provider_edu.core.scripts import ScriptError
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.dags.feed import Feed, Transform
from airflow_provider_edu.exceptions import CheckError, ColumnMismatchError, ConfigurationError, ReadError
from tests.unit.core.records.test_parts import zipped

NIGHT = datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)


def run(feed, run_id=None, **options):
    return FeedRun(feed, run_id or uuid.uuid4().hex, NIGHT, **options).run()


def rows(feed, *columns):
    table = read(feed.target).read_all()
    return sorted(tuple(row.values()) for row in table.select(columns or table.column_names).to_pylist())


def ledger(feed):
    with open_warehouse(feed.target.conn_id) as warehouse:
        return warehouse.ledger(feed.target).history()


def district(place, conn_id, code="0123", **options):
    source = File(place.url(f"{code}/"), place.conn_id)
    return Feed(
        "map", source, Table("scores", conn_id), scope={"tenant_code": code, "api_year": 2027}, **options
    )


@pytest.fixture
def feed(disk, duckdb_conn):
    return district(disk, duckdb_conn)


class TestOnEveryWarehouse:
    def test_a_replace_touches_only_its_scope(self, disk, warehouse_conn):
        north, south = (
            district(disk, warehouse_conn, code, types={"n": "integer"}) for code in ("0123", 123)
        )
        disk.put("0123/a.csv", "ID,Code,N\n1,5,1\n")
        disk.put("123/a.csv", "id,code,n\n2,007,2\n")
        assert run(south) == run(north) == LoadResult(1, 1, 0)

        disk.put("0123/a.csv", "id,code,n\n3,K,33\n")
        run(north)

        assert rows(north) == [("0123", 2027, "3", "K", 33), ("123", 2027, "2", "007", 2)]
        assert run(north) is None

    def test_a_merge_stays_within_its_scope(self, disk, warehouse_conn):
        north, south = (district(disk, warehouse_conn, code, mode="merge", keys=["ID"]) for code in "ns")
        for code in "ns":
            disk.put(f"{code}/a.csv", "id,score\n1,old\n2,old\n")
        run(north), run(south)
        disk.put("n/b.csv", "id,score\n2,new\n")

        assert run(north) == LoadResult(1, 1, 0)
        assert rows(north, "tenant_code", "id", "score") == [
            ("n", "1", "old"),
            ("n", "2", "new"),
            ("s", "1", "old"),
            ("s", "2", "old"),
        ]

    def test_the_raw_table_is_created_and_keeps_cells_as_written(self, disk, warehouse_conn):
        feed = district(disk, warehouse_conn, "255901001", shape="raw")
        path = disk.put("255901001/a.csv", "ID,Note,Note\n007, x ,\n")

        for _ in range(2):
            run(feed, force=True)

        [row] = read(feed.target).read_all().to_pylist()
        assert row | {"v": json.loads(row["v"])} == {
            "filename": str(path),
            "file_row_number": 1,
            "tenant_code": "255901001",
            "api_year": 2027,
            "pull_date": date(2027, 1, 2),
            "pull_timestamp": datetime(2027, 1, 2, 3, 4, 5),
            "name": "map",
            "v": {"ID": "007", "Note": " x ", "Note_2": ""},
        }

    def test_feeds_share_a_table_on_the_first_night(self, disk, warehouse_conn):
        feeds = [district(disk, warehouse_conn, code) for code in "abc"]
        for code in "abc":
            disk.put(f"{code}/a.csv", "id\n1\n")

        with ThreadPoolExecutor() as pool:
            list(pool.map(run, feeds))

        assert rows(feeds[0], "tenant_code") == [("a",), ("b",), ("c",)]

    def test_two_runs_at_once_append_a_file_once(self, disk, warehouse_conn):
        both_have_looked = threading.Barrier(2)

        def wait(raw, processed):
            shutil.copy(raw / "a.csv", processed)
            both_have_looked.wait(60)

        feed = district(disk, warehouse_conn, mode="append", transform_script=Transform(wait))
        disk.put("0123/a.csv", "id\n1\n")

        with ThreadPoolExecutor() as pool:
            assert set(pool.map(run, [feed, feed])) == {LoadResult(1, 1, 0), None}

        assert rows(feed, "id") == [("1",)]


def test_the_ledger_records_each_file(feed, disk, tmp_path):
    path = disk.put("0123/a.csv", "id,n\n1,2\nbad\n")

    run(replace(feed, max_rejected=1, reject_file=File(tmp_path / "rejects.csv")), "manual")

    [entry] = ledger(feed)
    assert (entry.feed, entry.path, entry.run_id, len(entry.hash)) == ("map", str(path), "manual", 64)
    assert (entry.rows_read, entry.rows_loaded, entry.rows_rejected) == (2, 1, 1)
    assert (entry.scope, entry.columns) == ({"tenant_code": "0123", "api_year": "2027"}, ["id", "n"])


def test_an_unchanged_file_is_neither_downloaded_nor_loaded(sharefile_place, duckdb_conn):
    feed, account = district(sharefile_place, duckdb_conn, mode="append"), sharefile_place.account
    sharefile_place.put("0123/a.csv", b"id\n1\n")
    run(feed)
    account.requests.clear()

    assert run(feed) is None
    assert not [request for request in account.requests if "Download" in request.path]

    sharefile_place.put("0123/a.csv", b"id\n1\n")
    assert run(feed) is None


def test_a_replace_uses_the_whole_current_set(feed, disk):
    for name in "ab":
        disk.put(f"0123/{name}.csv", f"id\n{name}\n")
    run(feed)

    disk.put("0123/c.csv", "id\nc\n")
    assert run(feed).rows_loaded == 3
    (disk.root / "0123/a.csv").unlink()
    run(feed)

    assert rows(feed, "id") == [("b",), ("c",)]


@pytest.mark.parametrize("delete_source", [False, True])
def test_no_file_deletes_nothing(feed, disk, delete_source):
    feed.delete_source = delete_source
    path = disk.put("0123/a.csv", "id\n1\n")
    run(feed)
    path.unlink(missing_ok=True)

    assert run(feed) is run(feed, force=True, accept=True) is None
    assert rows(feed, "id") == [("1",)]


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("force", [False, True])
def test_a_retry_after_the_commit_finishes_the_deletes(feed, disk, mode, force):
    paths = [disk.put(f"0123/{name}.csv", f"id\n{name}\n") for name in "ab"]
    run(replace(feed, mode=mode), "night", force=force)
    paths[0].unlink()

    for _ in range(2):
        assert run(replace(feed, mode=mode, delete_source=True), "night", force=force) == LoadResult(2, 2, 0)

    assert rows(feed, "id") == [("a",), ("b",)]
    assert disk.names() == []


@pytest.mark.parametrize(("mode", "shape"), [("replace", "columns"), ("append", "raw")])
def test_an_older_version_that_resurfaces_undoes_nothing(sharefile, duckdb_conn, mode, shape):
    source = File("sharefile:///A/", sharefile.conn_id)
    feed = Feed("map", source, Table("t", duckdb_conn), mode=mode, shape=shape, delete_source=True)
    sharefile.put("A/a.csv", b"v\nold\n", modified=NIGHT - timedelta(days=1))
    sharefile.put("A/a.csv", b"v\nnew\n", modified=NIGHT)

    run(feed)

    assert run(feed) is None
    assert ["new" in value for [value] in rows(feed, "v")] == [True]


def test_a_signed_address_keeps_its_secret(web, duckdb_conn):
    web.files["/a.csv?sig=marker"] = b"id\n"
    with pytest.raises(CheckError, match=r"a\.csv has no rows"):
        run(Feed("map", File(f"{web.url}/a.csv?sig=marker"), Table("t", duckdb_conn)))


@pytest.mark.parametrize(
    ("content", "error", "said"),
    [
        ("id,score\n9,9\n", CheckError, "replace 4 rows of scores with 1"),
        ("id,score\n", CheckError, "has no rows"),
        ("", CheckError, "has no rows"),
        ("id,level\n" + "9,9\n" * 4, ColumnMismatchError, r"1 column gone \(score\); 1 column new \(level\)"),
        ("score\n" + "9\n" * 4, ColumnMismatchError, "lacks expected columns"),
    ],
)
def test_a_failed_check_keeps_everything_until_it_is_accepted(feed, disk, tmp_path, content, error, said):
    disk.put("0123/a.csv", "id,score\n" + "1,1\n" * 4)
    run(feed)
    before = rows(feed)
    feed = replace(feed, delete_source=True, expected_columns=["ID"], lake=File(f"{tmp_path}/lake/"))
    disk.put("0123/a.csv", content)

    with pytest.raises(error, match=said):
        run(feed)
    assert (rows(feed), disk.names(), len(ledger(feed))) == (before, ["0123/a.csv"], 1)
    assert not (tmp_path / "lake").exists()

    assert run(feed, accept=True).rows_loaded == len(read(feed.target).read_all()) == content.count("9\n")
    assert (tmp_path / "lake/a.csv").read_text() == content


def test_a_new_year_s_drift_is_reported_before_writing(samples, postgres_conn):
    def year(number, name):
        return Feed(
            "beacon", File(samples / name), Table("beacon", postgres_conn), scope={"api_year": number}
        )

    old, new = year(2025, "beacon_2024_25.csv"), year(2026, "beacon_2025_26.csv")
    run(old)

    with pytest.raises(ColumnMismatchError, match=r"44 columns gone .* 31 columns new"):
        run(new)
    assert read(old.target).read_all().shape == (14, 121)

    run(new, accept=True)
    run(old, force=True)
    assert read(old.target).read_all().shape == (25, 152)


def test_one_bad_file_among_three_is_named_and_none_is_deleted(feed, disk):
    for name, content in {"a": "x,y\n1,2\n", "b": "x,y\n1\n", "c": "x,y\n1,2\n"}.items():
        disk.put(f"0123/{name}.csv", content)

    with pytest.raises(ReadError, match=r"b\.csv, line 2"):
        run(replace(feed, delete_source=True))

    assert len(disk.names()) == 3


def test_a_file_s_own_scope_column_must_agree(feed, disk):
    disk.put("0123/a.csv", "tenant_code,id\n0123,1\n,2\n")
    run(feed)
    disk.put("0123/a.csv", "tenant_code,id\n0123,1\n0456,2\n")

    with pytest.raises(CheckError, match="line 3, column 'tenant_code'"):
        run(feed)

    assert rows(feed, "tenant_code", "id") == [("0123", "1"), ("0123", "2")]


def test_a_code_that_would_lose_its_zero_in_the_table_is_refused(feed, disk):
    with open_warehouse(feed.target.conn_id) as warehouse:
        warehouse.execute("CREATE TABLE scores (tenant_code INT, api_year INT, id TEXT)")
    disk.put("0123/a.csv", "id\n1\n")

    with pytest.raises(ConfigurationError, match="tenant_code"):
        run(feed)


def test_an_existing_raw_table_keeps_its_columns(feed, disk):
    with open_warehouse(feed.target.conn_id) as warehouse:
        warehouse.execute("CREATE TABLE scores (tenant_code TEXT, api_year INT, ods_version TEXT, v JSON)")
    disk.put("0123/a.jsonl", '{"a": {"b": 1.50}}\n')

    run(replace(feed, shape="raw"))

    assert rows(feed) == [("0123", 2027, None, '{"a": {"b": 1.50}}')]


def test_a_feed_without_news_for_too_long_fails(feed, disk):
    feed.alert_after = timedelta(days=2)
    assert run(feed, waiting_since=datetime.now(UTC)) is None
    with pytest.raises(OverdueError, match="No new file"):
        run(feed, waiting_since=datetime.now(UTC) - timedelta(days=3))

    os.utime(disk.put("0123/a.csv", "id\n1\n"), (0, 0))
    run(feed)
    assert run(feed) is None
    with pytest.raises(OverdueError):
        run(replace(feed, alert_after=timedelta(microseconds=1)))


def test_a_transform_works_on_copies(feed, disk):
    source = disk.put("0123/a.txt", "1")

    def convert(raw, processed):
        (raw / "a.txt").write_text("spoilt")
        (processed / "b.csv").write_text("id\n7")

    feed.transform_script = Transform(convert)

    assert run(feed) == LoadResult(1, 1, 0)
    assert (rows(feed, "id"), source.read_text(), run(feed)) == ([("7",)], "1", None)


@pytest.mark.parametrize(("script", "error"), [("raise SystemExit(3)", ScriptError), ("pass", CheckError)])
@pytest.mark.parametrize("each_file", [False, True])
def test_a_transform_that_fails_or_writes_nothing_deletes_nothing(feed, disk, script, error, each_file):
    disk.put("0123/a.csv", "id\n1\n")
    transform = Transform([sys.executable, "-c", script], each_file)

    with pytest.raises(error, match=r"exit code 3|wrote no"):
        run(replace(feed, transform_script=transform, delete_source=True))

    assert disk.names() == ["0123/a.csv"]


def test_the_newest_row_is_never_picked_by_text_unasked(feed, disk):
    feed = replace(feed, mode="merge", keys=["id"], newest_by="day")
    disk.put("0123/a.csv", "id,day,v\n1,9/30/2026,old\n1,10/15/2026,new\n")

    with pytest.raises(ConfigurationError, match="as text"):
        run(feed)
    run(replace(feed, types={"day": "date"}))

    assert rows(feed, "v") == [("new",)]


def test_a_scope_that_was_emptied_is_loaded_again(disk, warehouse_conn):
    feeds = [district(disk, warehouse_conn, code) for code in ("01", "02")]
    for code, feed in zip(("01", "02"), feeds, strict=True):
        disk.put(f"{code}/a.csv", "id\n1\n")
        run(feed)
    with open_warehouse(warehouse_conn) as warehouse:
        warehouse.execute("DELETE FROM scores WHERE tenant_code = '01'")

    assert list(map(run, feeds)) == [LoadResult(1, 1, 0), None]


@pytest.mark.parametrize(("member", "error"), [("id\n2\n", ColumnMismatchError), ("", CheckError)])
def test_each_member_of_an_archive_is_checked(feed, disk, member, error):
    disk.put("0123/a.zip", zipped({"a.csv": "id,n\n1,1\n", "b.csv": "id,n\n2,2\n"}))
    run(feed)
    disk.put("0123/a.zip", zipped({"a.csv": "id,n\n1,1\n", "b.csv": member}))

    with pytest.raises(error, match=r"a\.zip!b\.csv"):
        run(feed)


def test_a_student_in_the_header_s_place_is_not_named(feed, disk):
    disk.put("0123/a.csv", "first,last,school,teacher\nA,B,C,D\n")
    run(feed)
    disk.put("0123/a.csv", "Jane,Marker,Elm,Lee\nA,B,C,D\n")

    with pytest.raises(ColumnMismatchError, match="check its header") as raised:
        run(feed)

    assert "marker" not in f"{raised.value} {raised.value.found}".lower()


def test_raw_keys_drift_by_their_exact_spelling(feed, disk):
    feed.shape = "raw"
    disk.put("0123/a.csv", "id,n\n1,2\n")
    run(feed)
    disk.put("0123/a.csv", "ID,n\n1,22\n")

    with pytest.raises(ColumnMismatchError, match=r"new \(ID\)"):
        run(feed)


def test_a_null_object_and_a_desktop_s_clutter_are_no_drift(feed, disk):
    disk.put("0123/a.jsonl", '{"a": 1, "b": {"c": 1}}')
    run(feed)
    disk.put("0123/a.jsonl", '{"a": 2, "b": null}')
    disk.put("0123/.DS_Store", b"\0\0\0\1Bud1")

    run(feed)

    assert rows(feed, "a", "b_c") == [("2", None)]


@pytest.mark.parametrize("option", ["lake", "reject_file", "keep_in", "types"])
def test_a_feed_that_would_spoil_its_source_or_its_types_is_refused(feed, disk, option):
    disk.put("0123/raw/a.csv", "id,score\n1,2\n")
    options = {
        "lake": {"lake": disk.file("0123/lake/")},
        "reject_file": {"reject_file": disk.file("0123/rejects.csv")},
        "keep_in": {"transform_script": Transform(keep_in=disk.url("0123"))},
        "types": {"types": {"scoer": "integer"}},
    }

    with pytest.raises(ConfigurationError, match=option):
        run(replace(feed, **options[option]))

    assert disk.names() == ["0123/raw/a.csv"]


def test_a_replace_leaves_the_rows_of_a_feed_from_another_dag(disk, duckdb_conn):
    math, reading = (
        Feed(name, disk.file(f"{name}.csv"), Table("scores", duckdb_conn), scope=scope)
        for name, scope in [
            ("math", {"tenant_code": "1", "api_year": 2027}),
            ("reading", {"tenant_code": "1"}),
        ]
    )
    for name in ("math", "reading"):
        disk.put(f"{name}.csv", f"subject\n{name}\n")
    run(math)
    with pytest.raises(CheckError, match="would replace the rows of math"):
        run(reading)
    assert rows(math, "subject") == [("math",)]

    run(reading, accept=True)  # As after a feed is renamed.
    disk.put("reading.csv", "subject\nreading again\n")
    run(reading)
    assert rows(reading, "subject") == [("reading again",)]


def test_a_count_is_not_taken_for_last_night_s_percentage(disk, feed):
    disk.put("0123/a.csv", "id,% Met\n1,50\n")
    run(feed)
    disk.put("0123/a.csv", "ID,%  met\n1,60\n")
    run(feed)
    disk.put("0123/a.csv", "id,# Met\n1,10\n")
    with pytest.raises(ColumnMismatchError) as raised:
        run(feed)
    assert (raised.value.gone, raised.value.new) == (["met (%)"], ["met (#)"])


@pytest.mark.parametrize(
    ("header", "first_row"),
    [
        ("first,last,disability", "Maria,Lopez,Autism"),
        ("first,last,subject,score,math", "Maria,Lopez,Math,A,B"),
    ],
)
def test_a_lost_header_shows_no_student(disk, feed, header, first_row):
    disk.put("0123/a.csv", f"{header}\n{first_row}\n")
    run(feed)
    disk.put("0123/a.csv", f"{first_row}\n{first_row}\n")
    with pytest.raises(ColumnMismatchError, match="check its header") as raised:
        run(feed)
    assert "maria" not in f"{raised.value} {vars(raised.value)}".lower()
