"""What every store must do. A store joins through a fixture named ``<store>_place``."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from airflow_provider_edu import File
from airflow_provider_edu.core.copying import copy, copy_files, tidy_name
from airflow_provider_edu.core.files import open_files, write_file
from airflow_provider_edu.core.stores import open_store
from airflow_provider_edu.core.stores.base import Entry
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    AlreadyExistsError,
    ConfigurationError,
    FileChangedError,
    NotFoundError,
)

STORES = ["local", "s3", "sftp", "ftp", "ftps", "old_ftp", "sharefile", "object_storage"]
# Root reads any local file, and neither moto nor the memory file system checks rights.
CAN_DENY = ["sftp", "ftp", "ftps", "old_ftp", "sharefile"]

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture(params=STORES)
def place(request):
    return request.getfixturevalue(f"{request.param}_place")


def at(place, relative=""):
    return File(place.url(relative), place.conn_id)


def fill(place, *names):
    for name in names:
        place.put(name, name.encode())


def listed(place, relative):
    with open_files(at(place, relative)) as files:
        return [files.relative(entry) for entry in files.entries]


def copy_result(source, target, **options):
    with open_files(source) as files:
        return copy_files(files, target, **options)


def test_a_path_is_a_file_a_folder_or_a_glob_and_never_a_prefix(place):
    fill(place, "student/a.csv", "student/b.txt", "student/old/c.csv", "student_scores/d.csv", "e [1].csv")

    assert listed(place, "student/") == ["a.csv", "b.txt", "old/c.csv"]
    assert listed(place, "student/a.csv") == ["a.csv"]
    assert listed(place, "student/*.csv") == ["a.csv"]
    assert listed(place, "student/**/*.csv") == ["a.csv", "old/c.csv"]
    assert listed(place, "stu*/[ad].csv") == ["student/a.csv", "student_scores/d.csv"]
    assert listed(place, "e [1].csv") == ["e [1].csv"]
    for nothing in ("student", "student/a", "missing/", "missing/deeper/a.csv", "missing/*.csv", "*.xlsx"):
        assert listed(place, nothing) == []


def test_a_listing_and_a_stat_agree(place):
    fill(place, "a.csv")
    with open_files(at(place)) as files:
        [entry] = files.entries
        assert files.store.stat(entry.path) == entry
        assert files.url(entry) == place.url("a.csv")
    assert entry.size == 5
    assert abs(entry.modified - datetime.now(UTC)) < timedelta(minutes=30)


def test_bytes_and_names_survive_a_round_trip(place, disk, tmp_path):
    contents = {
        "empty.csv": b"",
        "deep/er/Año 100% #1 + (final).csv": b"a\r\nb\n\x00\xff",
        "large.bin": random.Random(1).randbytes((9 << 20) + 1),
    }
    for name, content in contents.items():
        disk.put(name, content)

    arrived = copy(disk.file(), at(place))

    assert arrived == [at(place, name) for name in sorted(contents)]
    assert {name: place.get(name) for name in place.names()} == contents
    with open_files(at(place)) as files:
        assert {files.relative(got.entry): got.path.read_bytes() for got in files.fetch(tmp_path)} == contents


def test_a_second_copy_sends_only_what_changed_even_at_the_same_size_and_second(place, disk):
    fill(disk, "a.csv", "b.csv")
    copy(disk.file(), at(place))
    disk.put("b.csv", "B.CSV")

    result = copy_result(disk.file(), at(place))

    assert (result.copied, result.skipped, result.bytes, len(result.files)) == (1, 1, 5, 2)
    assert place.names() == ["a.csv", "b.csv"]
    assert place.get("b.csv") == b"B.CSV"


def test_a_move_within_the_store_takes_only_its_own_files(place):
    fill(place, "student/a.csv", "student/sub/b.csv", "student_scores/c.csv")
    copy(at(place, "student/"), at(place, "done/"), move=True)
    assert place.names() == ["done/a.csv", "done/sub/b.csv", "student_scores/c.csv"]
    assert place.get("done/sub/b.csv") == b"student/sub/b.csv"


def test_a_move_onto_itself_is_refused(place):
    fill(place, "a.csv")
    with pytest.raises(ConfigurationError, match="both source and target"):
        copy(at(place, "a.csv"), at(place), move=True)
    assert place.names() == ["a.csv"]


def test_a_file_that_changed_is_neither_published_nor_deleted(place, disk, tmp_path):
    fill(place, "a.csv", "b.csv")
    with open_files(at(place)) as files:
        place.put("a.csv", b"a longer file")
        with pytest.raises(FileChangedError, match=r"a\.csv"):
            copy_files(files, disk.file(), move=True)
        assert disk.names() == ["b.csv"]
        assert place.names() == ["a.csv", "b.csv"]
        with pytest.raises(FileChangedError, match=r"a\.csv"):
            files.fetch(tmp_path)
        assert [files.relative(entry) for entry in files.delete()] == ["b.csv"]
    assert place.names() == ["a.csv"]


def test_deleting_twice_or_deleting_nothing_is_harmless(place):
    fill(place, "a.csv", "b.csv")
    with open_files(at(place)) as files:
        files.only([]).delete()
        assert place.names() == ["a.csv", "b.csv"]
        first = files.only(files.entries[:1])
        assert first.delete() == first.delete() == first.entries
    assert place.names() == ["b.csv"]


@pytest.mark.parametrize("megabytes", [0, 9])
def test_a_failed_upload_leaves_the_old_file_and_nothing_else(place, megabytes):
    def chunks():
        yield b"half" + bytes(megabytes << 20)
        raise FileChangedError("the source changed")

    fill(place, "a.csv")
    with open_store(at(place, "a.csv")) as (store, path), pytest.raises(FileChangedError):
        store.upload(chunks(), Entry(path, (megabytes << 20) + 8))
    assert place.names() == ["a.csv"]
    assert place.get("a.csv") == b"a.csv"


def test_a_new_file_appears_only_when_whole_and_replaces_only_when_told(place):
    target = at(place, "out/a.csv")

    def write(text, fail=False, **options):
        def pieces():
            yield text.encode()
            if fail:
                raise RuntimeError

        write_file(target, pieces(), **options)

    with pytest.raises(RuntimeError):
        write("half", fail=True)
    assert place.names() == []
    write("first")
    with pytest.raises(AlreadyExistsError):
        write("second")
    assert place.get("out/a.csv") == b"first"
    write("third", overwrite=True)
    assert (place.names(), place.get("out/a.csv")) == (["out/a.csv"], b"third")


def test_names_that_collide_fail_before_anything_moves(place, disk):
    fill(place, "A b.csv", "a_b.csv", "other.csv")
    with pytest.raises(AlreadyExistsError, match=r"A b\.csv and .*a_b\.csv would both become"):
        copy(at(place), disk.file(), move=True, rename=tidy_name)
    assert (disk.names(), len(place.names())) == ([], 3)


def test_a_named_file_must_exist_but_a_glob_may_match_nothing(place, disk):
    assert copy(at(place, "*.csv"), disk.file()) == []
    with pytest.raises(NotFoundError, match=r"a\.csv"):
        copy(at(place, "a.csv"), disk.file())


@pytest.mark.parametrize("place", CAN_DENY, indirect=True)
@pytest.mark.parametrize("relative", ["", "a.csv", "*.csv", "sub/"])
def test_denied_is_not_empty(place, relative):
    fill(place, "a.csv", "sub/b.csv")
    place.deny()
    with pytest.raises(AccessDeniedError):
        listed(place, relative)
