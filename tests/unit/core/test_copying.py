import os
import subprocess
import sys
import threading
import tracemalloc
from contextlib import nullcontext

import pytest

from airflow_provider_edu import File
from airflow_provider_edu.core import copy
from airflow_provider_edu.core.copying import transfer
from airflow_provider_edu.core.files import open_files
from airflow_provider_edu.exceptions import AccessDeniedError, AlreadyExistsError, ConfigurationError


@pytest.mark.parametrize("folder", ["", "/", "in//"])
def test_a_path_that_a_template_left_empty_deletes_nothing(sftp, disk, folder):
    sftp.put("in/a.csv", "a")
    with pytest.raises(ConfigurationError, match="template"):
        copy(sftp.file(folder), disk.file(), move=True)
    with open_files(sftp.file(folder)) as files, pytest.raises(ConfigurationError, match="template"):
        files.delete()
    assert (sftp.names(), disk.names()) == (["in/a.csv"], [])
    copy(sftp.file("**"), disk.file(), move=True)
    assert (sftp.names(), disk.names()) == ([], ["in/a.csv"])


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("", "empty"),
        (None, "empty"),
        ("sftp:///a.csv", "needs a conn_id"),
        ("ftp://me:marker@127.0.0.1/a.csv", "may not hold a password"),
        ("nonesuch://bucket/a.csv", "No installed provider"),
    ],
)
def test_a_bad_address_says_what_is_wrong(disk, path, problem):
    with pytest.raises(ConfigurationError, match=problem) as caught:
        copy(File(path), disk.file())
    assert "marker" not in str(caught.value)


def test_one_file_may_get_a_new_name_but_several_need_a_folder(disk):
    disk.put("in/a.csv", "a")
    target = disk.file("b.txt", delimiter="|")
    assert copy(disk.file("in/*.csv"), target) == [target]
    disk.put("in/c.csv", "c")
    with pytest.raises(ConfigurationError, match="must be a folder"):
        copy(disk.file("in/"), target)


def test_without_overwrite_other_content_stops_everything_but_a_repeat_passes(disk):
    disk.put("in/a.csv", "a")
    disk.put("in/b.csv", "b")
    disk.put("out/b.csv", "x")
    with pytest.raises(AlreadyExistsError, match=r"out/b\.csv"):
        copy(disk.file("in/"), disk.file("out/"), overwrite=False)
    assert "out/a.csv" not in disk.names()
    disk.put("out/b.csv", "b")
    assert transfer(disk.file("in/"), disk.file("out/"), overwrite=False).copied == 1


def test_a_night_with_nothing_new_opens_no_file(sftp, disk):
    for number in range(50):
        os.utime(sftp.put(f"in/{number % 3}/{number}.csv", "a"), (1000, 1000))
    copy(sftp.file("in/"), disk.file())
    assert transfer(sftp.file("in/"), disk.file()).skipped == 50
    assert sftp.server.counts["opened"] == 50


def test_a_move_onto_the_same_files_by_another_road_loses_nothing(sftp):
    os.utime(sftp.put("in/a.csv", "a"), (1000, 1000))
    copy(sftp.file("in/"), File(f"{sftp.root}/in/"), move=True)
    copy(File(f"{sftp.root}/in/"), sftp.file("in/"), move=True)
    assert sftp.get("in/a.csv") == b"a"


def test_every_denied_file_is_named_the_others_arrive_and_none_is_deleted(sftp, disk):
    for name in ("bad1.csv", "bad2.csv", "good.csv"):
        sftp.put(f"in/{name}", name)
    sftp.server.denied = ("/in/bad",)
    with pytest.raises(AccessDeniedError, match=r"bad1\.csv.*bad2\.csv"):
        copy(sftp.file("in/"), disk.file(), move=True)
    assert (disk.names(), len(sftp.names())) == (["good.csv"], 3)


@pytest.mark.parametrize("scheme", ["file", "sftp"])
def test_the_retry_of_a_killed_move_leaves_nothing_partial(sftp, disk, scheme):
    content = os.urandom(24 << 20)
    sftp.put("in/a.bin", content)
    sftp.put("out/a.bin", "old")
    source = sftp.file("in/")
    target = File(f"{sftp.root}/out/") if scheme == "file" else sftp.file("out/")
    # A second connection, so that the file is written while it is read.
    source.conn_id = "vendor"
    environment = {**os.environ, "AIRFLOW_CONN_VENDOR": os.environ["AIRFLOW_CONN_SFTP"]}
    script = f"from airflow_provider_edu import File, core; core.copy({source!r}, {target!r}, move=True)"
    killed = threading.Event()

    def kill_once_writing(_):
        if any(".edu-partial" in name and (sftp.root / name).stat().st_size for name in sftp.names()):
            child.kill()
            killed.set()

    sftp.server.on_read = kill_once_writing
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as child:
        child.wait()
    sftp.server.on_read = None
    assert killed.is_set()
    assert (sftp.get("out/a.bin"), len(sftp.names())) == (b"old", 3)
    with open_files(sftp.file("out/")) as files:
        assert len(files.entries) == 1

    copy(sftp.file("in/"), target, move=True)
    assert [str(path.relative_to(sftp.root)) for path in sorted(sftp.root.rglob("*"))] == [
        "in",
        "out",
        "out/a.bin",
    ]
    assert sftp.get("out/a.bin") == content


def test_memory_does_not_grow_with_the_file(sftp, disk):
    os.truncate(sftp.put("a.bin", ""), 160 << 20)
    tracemalloc.start()
    try:
        copy(sftp.file(), disk.file())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (disk.root / "a.bin").stat().st_size == 160 << 20
    assert peak < 80 << 20
    (disk.root / "a.bin").unlink()


@pytest.mark.parametrize("ignores_case", [True, False])
def test_names_that_differ_in_case_move_only_to_a_server_that_tells_them_apart(disk, sftp, ignores_case):
    names = ["A.csv", "a.csv"]
    for name in names:
        disk.put(name, name)
    sftp.server.ignores_case = ignores_case
    with pytest.raises(AlreadyExistsError) if ignores_case else nullcontext():
        copy(File(disk.url()), File(sftp.url(), sftp.conn_id), move=True)
    assert (disk.names(), sftp.names()) == ((names, []) if ignores_case else ([], names))


def test_names_that_differ_in_case_are_not_merged_on_a_disk_that_ignores_it(s3, disk, monkeypatch):
    for name in ("A.csv", "a.csv"):
        s3.put(f"in/{name}", name)
    source = File(s3.url("in/"), s3.conn_id)
    assert len(copy(source, File(disk.url("apart/")))) == 2

    def stat_as_a_mac(path, stat=os.stat, **options):
        if isinstance(path, str) and path.endswith(".edu-partial"):
            folder, name = os.path.split(path)
            path = os.path.join(folder, name.lower())
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", stat_as_a_mac)
    with pytest.raises(AlreadyExistsError):
        copy(source, File(disk.url("merged/")), move=True)
    with open_files(source) as files, pytest.raises(AlreadyExistsError):
        files.fetch(disk.url("fetched"))
    assert disk.names() == ["apart/A.csv", "apart/a.csv"]


def test_a_connection_without_a_scheme_moves_nothing_to_the_worker_s_disk(disk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    disk.put("a.csv", "a")
    with pytest.raises(ConfigurationError, match="scheme"):
        copy(disk.file(), File("lake/2027/", "s3"), move=True)
    assert disk.names() == ["a.csv"]


def test_a_move_from_a_glob_needs_a_folder_even_for_one_file(disk):
    disk.put("in/monday.csv", "a")
    with pytest.raises(ConfigurationError, match="needs a folder"):
        copy(disk.file("in/*.csv"), disk.file("vendor"), move=True)
    assert disk.names() == ["in/monday.csv"]


def test_an_archive_below_the_source_stays_where_it_is(disk):
    for name in ("monday.csv", "tuesday.csv"):
        disk.put(f"out/{name}", "a")
        copy(disk.file("out/"), disk.file("out/archive/"), move=True)
    assert disk.names() == ["out/archive/monday.csv", "out/archive/tuesday.csv"]

    copy(disk.file("out/archive/"), disk.file("out/"), move=True)
    assert disk.names() == ["out/monday.csv", "out/tuesday.csv"]
