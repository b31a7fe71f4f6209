"""
Tasks that are killed, cut off, short of disk or run twice at once end as one clean run does.

Each try is a process of its own, forked from one that has done the imports.
"""

import datetime as dt
import fnmatch
import json
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_provider_edu import File, Table
from airflow_provider_edu.dags import Feed
from airflow_provider_edu.exceptions import EduError, TransientError, WarehouseError
from airflow_provider_edu.transfers.export_to_file import ExportToFileOperator
from airflow_provider_edu.transfers.file import FileTransferOperator
from airflow_provider_edu.transfers.load_file import LoadFileOperator
from tests.fakes.proxy import tcp_proxy
from tests.fixtures.aql import Database

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        __name__,
        *(f"airflow_provider_edu.core.{name}" for name in ("feeds.run", "loading", "copying", "exporting")),
        *(f"airflow_provider_edu.core.stores.{name}" for name in ("sftp", "ftp", "s3", "sharefile")),
        *(f"airflow_provider_edu.core.warehouses.{name}" for name in ("duckdb", "postgres")),
        *(f"airflow.providers.{name}.hooks.{name}" for name in ("sftp", "duckdb", "postgres")),
        "airflow.sdk.execution_time.supervisor",
        "airflow.sdk.execution_time.task_runner",
        "pandas",
    ]
)

ROWS = 3000
FILES = {
    f"{name}.csv": "".join(["id,school\n", *(f"{name}{n:05},{name * 30}\n" for n in range(ROWS))]).encode()
    for name in "abc"
}
IDS = [f"{name}{n:05}" for name in "abc" for n in range(ROWS)]
PART_OF_A_FILE = len(FILES["a.csv"]) // 2
SFTP_REQUESTS = {3: "open", 4: "close", 5: "read", 6: "write", 13: "remove"}


def load(source, target):
    return LoadFileOperator(input_file=source, output_table=target, if_exists="append", delete_source=True)


def replacing_feed(source, target):
    return Feed("scores", source, target, delete_source=True).task()


def move(source, target):
    return FileTransferOperator(source=source, target=target, move=True)


def export(source, target):
    return ExportToFileOperator(input_data=source, output_file=target, if_exists="replace")


def watch_steps(notice):
    """Tell ``notice`` of each thing that this process does to a disk, an SFTP server or a warehouse."""

    def audit(event, args):
        if event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir"):
            notice(f"{event} {args[0]}")
        elif event == "open" and "w" in (args[1] or ""):
            notice(f"write {args[0]}")

    def profile(frame, event, _):
        name = frame.f_code.co_name
        if name == "_send_request" and event == "call" and "pkttype" in frame.f_locals:
            notice(f"sftp {SFTP_REQUESTS.get(frame.f_locals['pkttype'])}")
        elif name == "_run" and event in ("call", "return") and "statement" in frame.f_locals:
            notice(f"{'before' if event == 'call' else 'after'} {frame.f_locals['statement']}")

    sys.addaudithook(audit)
    threading.setprofile(profile)
    sys.setprofile(profile)


@dataclass
class At:
    """Calls ``act`` at the ``number``-th step that matches ``pattern`` and follows one like ``since``."""

    pattern: str
    number: int = 1
    since: str = ""
    act: object = None

    def __call__(self):
        watch_steps(self.notice)

    def __str__(self):
        return f"{self.pattern} #{self.number}"

    def notice(self, step):
        if self.since:
            self.since = "" if fnmatch.fnmatch(step, self.since) else self.since
        elif fnmatch.fnmatch(step, self.pattern):
            self.number -= 1
            if self.number == 0:
                self.act() if self.act else os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (PART_OF_A_FILE // 8,) * 2)


class TaskState:
    """Keeps a task's state between its tries, as Airflow does."""

    def __init__(self, folder):
        self.folder = folder

    def get(self, key, default):
        return json.loads((self.folder / key).read_text()) if (self.folder / key).exists() else default

    def set(self, key, value):
        (self.folder / "draft").write_text(json.dumps(value))
        (self.folder / "draft").replace(self.folder / key)


def _try(job, ends, run_id, fault, home, environment, reply):
    from airflow_provider_edu.hooks import retrying

    os.environ.update(environment)
    tempfile.tempdir, retrying.FIRST_WAIT_SECONDS = str(home / "scratch"), 0.001
    task, pushed = job(*ends), {}
    context = {
        "ti": SimpleNamespace(
            dag_id="dag", run_id=run_id, task_id="task", map_index=-1, xcom_push=pushed.__setitem__
        ),
        "run_id": run_id,
        "logical_date": dt.datetime(2027, 1, 2, tzinfo=dt.UTC),
        "params": {},
        "task_state_store": TaskState(home),
    }
    if fault:
        fault()
    try:
        result = task.execute(context)
        reply.send(pushed if isinstance(result, Table) else result)
    except Exception as error:
        reply.send(error)


class Worker:
    """Runs tries of a task, which share its scratch folder."""

    def __init__(self, home, stack):
        self.home, self.stack = home, stack
        (home / "scratch").mkdir()

    def start(self, job, *ends, run_id="tonight", fault=None):
        """Return a function that waits for the try's result or error, or its exit code if it has neither."""
        answer, reply = PROCESSES.Pipe(duplex=False)
        arguments = (job, ends, run_id, fault, self.home, dict(os.environ), reply)
        process = PROCESSES.Process(target=_try, args=arguments)
        process.start()
        reply.close()
        self.stack.callback(process.kill)

        def wait():
            process.join()
            try:
                return answer.recv()
            except EOFError:
                return process.exitcode

        return wait

    def run(self, *arguments, **options):
        return self.start(*arguments, **options)()

    def leftovers(self):
        return list((self.home / "scratch").iterdir())


@pytest.fixture
def worker(tmp_path_factory):
    with ExitStack() as stack:
        yield Worker(tmp_path_factory.mktemp("worker"), stack)


class Scores(Database):
    """A table that holds one row before the load."""

    def __init__(self, conn_id):
        super().__init__(conn_id)
        self.table = Table("scores", conn_id)
        self("CREATE TABLE scores (id TEXT, school TEXT); INSERT INTO scores VALUES ('old', 'old')")

    def ids(self):
        return sorted(id_ for [id_] in self("SELECT id FROM scores"))

    def assert_loaded_once(self, job):
        assert self.ids() == IDS + ["old"] * (job is not replacing_feed)
        ledger = self("SELECT path, rows_loaded FROM _edu_ledger ORDER BY path")
        assert [(Path(path).name, rows) for path, rows in ledger] == [(name, ROWS) for name in FILES]
        own = "table_schema NOT IN ('pg_catalog', 'information_schema') AND table_schema NOT LIKE 'pg_temp%'"
        tables = self(f"SELECT table_name FROM information_schema.tables WHERE {own}")
        assert sorted(tables) == [("_edu_ledger",), ("scores",)]


@pytest.fixture(params=["duckdb", "postgres"])
def scores(request):
    return Scores(request.getfixturevalue(f"{request.param}_conn"))


def deliver(place):
    for name, content in FILES.items():
        place.put(name, content)
    return File(place.url(), place.conn_id)


def assert_the_retry_is_clean(worker, job, place, scores):
    result = worker.run(job, File(place.url(), place.conn_id), scores.table)
    assert result == {"rows_read": len(IDS), "rows_loaded": len(IDS), "rows_rejected": 0}
    scores.assert_loaded_once(job)
    assert (place.names(), worker.leftovers()) == ([], [])


_STAGED = "*INSERT INTO*_edu_ledger*"
#: Each with whether the rows are committed by then.
LOAD_STEPS = {
    "downloading": (At("sftp read", 2), False),
    "staged": (At(f"before {_STAGED}"), False),
    "before the commit": (At("before COMMIT", since=_STAGED), False),
    "after the commit": (At("after COMMIT", since=_STAGED), True),
    "clearing the scratch folder": (At("os.rmdir *edu-scratch-*", since=_STAGED), True),
    "before the deletes": (At("sftp remove"), True),
    "between the deletes": (At("sftp remove", 3), True),
}


@pytest.mark.parametrize("step", LOAD_STEPS)
@pytest.mark.parametrize("job", [load, replacing_feed])
def test_a_killed_load(worker, sftp_place, scores, job, step):
    fault, is_committed = LOAD_STEPS[step]
    assert worker.run(job, deliver(sftp_place), scores.table, fault=fault) == -signal.SIGKILL
    if is_committed:
        scores.assert_loaded_once(job)
    else:
        assert (scores.ids(), sftp_place.names()) == (["old"], list(FILES))
    assert_the_retry_is_clean(worker, job, sftp_place, scores)


def assert_the_move_is_finished(worker, source, target):
    moved = worker.run(move, File(source.url(), source.conn_id), File(target.url(), target.conn_id))
    assert moved == [File(target.url(name), target.conn_id) for name in FILES]
    assert {name: target.get(name) for name in target.names()} == FILES
    assert (source.names(), worker.leftovers()) == ([], [])


@pytest.mark.parametrize(
    "fault",
    [At("sftp read", 2), At("os.rename *", 2), At("os.rmdir *", 2), At("sftp remove"), At("sftp remove", 3)],
    ids=str,
)
def test_a_killed_move(worker, sftp_place, disk, fault):
    assert worker.run(move, deliver(sftp_place), disk.file(), fault=fault) == -signal.SIGKILL
    for name, content in FILES.items():
        assert {place.get(name) for place in (sftp_place, disk) if name in place.names()} == {content}
    assert_the_move_is_finished(worker, sftp_place, disk)
    assert sorted(os.listdir(disk.root)) == list(FILES)


@pytest.fixture(params=["sftp", "ftp", "s3", "sharefile"])
def cut_off(request, add_connection):
    """A place whose every download breaks off midway, until its ``mend()`` is called."""
    place, server = map(request.getfixturevalue, (f"{request.param}_place", request.param))
    deliver(place)
    with ExitStack() as stack:
        if request.param == "sharefile":
            server.storage.cut_reply(times=1000)
            place.mend = server.storage.reset
        elif request.param == "ftp":
            handler = server.server.handler

            class HangsUp(handler.dtp_handler):
                def send(self, data):
                    if self.tot_bytes_sent > PART_OF_A_FILE:
                        return self.handle_close() or 0
                    return super().send(data[:4096])

            handler.use_sendfile, handler.dtp_handler = False, HangsUp
            place.mend = lambda: delattr(handler, "dtp_handler")
        else:
            url = server.fields["extra"].get("endpoint_url")
            proxy = stack.enter_context(tcp_proxy(int(url.split(":")[2]) if url else server.fields["port"]))
            way = (
                {"extra": {"endpoint_url": f"http://127.0.0.1:{proxy.port}"}} if url else {"port": proxy.port}
            )
            add_connection(place.conn_id, **server.fields | way)
            proxy.cut_after = PART_OF_A_FILE
            place.mend = lambda: setattr(proxy, "cut_after", None)
        yield place


def test_a_store_that_keeps_hanging_up(worker, cut_off, duckdb_conn, disk):
    source, scores = File(cut_off.url(), cut_off.conn_id), Scores(duckdb_conn)
    assert isinstance(worker.run(load, source, scores.table), TransientError)
    assert isinstance(worker.run(move, source, disk.file()), TransientError)
    assert (scores.ids(), cut_off.names()) == (["old"], list(FILES))
    assert (os.listdir(disk.root), worker.leftovers()) == ([], [])
    cut_off.mend()
    assert_the_retry_is_clean(worker, load, cut_off, scores)


@pytest.mark.parametrize("job", [load, replacing_feed])
def test_postgres_hangs_up_amid_the_rows(
    worker, sftp_place, postgres_conn, postgres_fields, add_connection, job
):
    scores = Scores(postgres_conn)
    with tcp_proxy(postgres_fields["port"]) as proxy:
        proxy.cut_after = 5 * PART_OF_A_FILE
        target = Table("scores", add_connection("flaky", **postgres_fields | {"port": proxy.port}))
        assert isinstance(worker.run(job, deliver(sftp_place), target), WarehouseError | TransientError)
    assert (scores.ids(), sftp_place.names()) == (["old"], list(FILES))
    assert_the_retry_is_clean(worker, job, sftp_place, scores)


def test_an_export_that_postgres_cuts_short_keeps_the_old_file(
    worker, disk, pg_db, postgres_fields, add_connection
):
    pg_db("CREATE TABLE scores AS SELECT n, md5(n::text) FROM generate_series(1, 100000) AS n")
    disk.put("scores.csv", "old")
    with tcp_proxy(postgres_fields["port"]) as proxy:
        proxy.cut_after = 2 << 20
        source = Table("scores", add_connection("flaky", **postgres_fields | {"port": proxy.port}))
        assert isinstance(
            worker.run(export, source, disk.file("scores.csv")), WarehouseError | TransientError
        )
    assert (os.listdir(disk.root), disk.get("scores.csv")) == (["scores.csv"], b"old")


@pytest.mark.parametrize("place", ["sftp_place", "local_place"], ids=["scratch", "warehouse"])
def test_a_load_on_a_full_disk(worker, duckdb_conn, request, place):
    place, scores = request.getfixturevalue(place), Scores(duckdb_conn)
    error = worker.run(load, deliver(place), scores.table, fault=fill_the_disk)
    assert isinstance(error, EduError)
    assert "File too large" in str(error)
    assert (scores.ids(), place.names(), worker.leftovers()) == (["old"], list(FILES), [])
    assert_the_retry_is_clean(worker, load, place, scores)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx"])
def test_an_export_on_a_full_disk_keeps_the_old_file(worker, sftp_place, disk, name):
    sftp_place.put(name, "old")
    error = worker.run(export, deliver(disk), sftp_place.file(name), fault=fill_the_disk)
    assert isinstance(error, EduError)
    assert "File too large" in str(error)
    assert (sftp_place.names(), sftp_place.get(name), worker.leftovers()) == ([name], b"old", [])


def at_once(worker, *tries):
    """Run tries that all have their files before any of them writes."""
    together = PROCESSES.Barrier(len(tries), timeout=60)
    fault = At("write *edu-scratch-*", len(FILES), act=together.wait)
    waits = [worker.start(job, *ends, run_id=run_id, fault=fault) for run_id, job, *ends in tries]
    return [wait() for wait in waits]


def test_two_runs_that_make_one_table_keep_each_others_rows(worker, sftp, scores):
    scores("DROP TABLE scores")
    results = at_once(worker, *((name, load, deliver(sftp.below(name)), scores.table) for name in "xy"))
    assert results == [{"rows_read": len(IDS), "rows_loaded": len(IDS), "rows_rejected": 0}] * 2
    assert (scores.ids(), sftp.names()) == (sorted(IDS * 2), [])
    assert scores("SELECT COUNT(*) AS files, COUNT(DISTINCT load_id) AS loads FROM _edu_ledger") == [
        (2 * len(FILES), 2)
    ]


def keeping_load(source, target):
    return LoadFileOperator(input_file=source, output_table=target, if_exists="append")


def keeping_feed(source, target):
    return Feed("scores", source, target, mode="append").task()


@pytest.mark.parametrize(
    ("job", "run_ids"),
    [(keeping_load, "aa"), (keeping_feed, "aa"), (keeping_feed, "ab")],
    ids=["tries of a load", "tries of a feed", "runs of a feed"],
)
def test_two_at_once_append_a_file_once(worker, sftp_place, scores, job, run_ids):
    from airflow.sdk.exceptions import AirflowSkipException

    source = deliver(sftp_place)
    results = at_once(worker, *((run_id, job, source, scores.table) for run_id in run_ids))
    assert [result for result in results if not isinstance(result, dict | AirflowSkipException)] == []
    scores.assert_loaded_once(job)
