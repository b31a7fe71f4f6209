"""What is particular to ShareFile. The store contract covers the rest."""

import itertools
from datetime import UTC, datetime

import pytest

from airflow_provider_edu import File
from airflow_provider_edu.core.copying import copy
from airflow_provider_edu.core.files import open_files
from airflow_provider_edu.exceptions import (
    AlreadyExistsError,
    ConfigurationError,
    FileChangedError,
    ServiceError,
)
from tests.fakes.sharefile import Item


def remote(path):
    return File(f"sharefile://{path}", "sharefile_default")


def test_2500_files_in_uneven_pages_all_arrive_once(sharefile, tmp_path):
    sharefile.page_sizes = itertools.cycle([1000, 37, 1, 412])
    wanted = {f"{number}.csv": str(number) for number in range(2500)}
    for name, text in wanted.items():
        sharefile.put(f"In/{name}", text)
    copy(remote("/In/"), File(f"{tmp_path}/"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == wanted
    assert len(sharefile.storage.requests) == 2500
    assert sharefile.logins() == ["password"]


def test_of_several_versions_the_newest_is_downloaded_and_deleted_once(sharefile, tmp_path, caplog):
    *_, newest = [sharefile.put("In/a.csv", text) for text in ("1", "2", "3")]
    copy(remote("/In/"), File(f"{tmp_path}/"), move=True)
    assert (tmp_path / "a.csv").read_text() == "3"
    assert len(sharefile.storage.requests) == 1
    assert sharefile.get("In/a.csv") == b"2"
    assert "has another version" in caplog.text
    assert [r.path for r in sharefile.requests if r.method == "DELETE"] == [f"/sf/v3/Items({newest.id})"]


def test_a_version_that_arrives_during_the_download_stops_it(sharefile, tmp_path):
    sharefile.put("In/a.csv", "old")
    sharefile.storage.before_download = lambda item: sharefile.put("In/a.csv", "new")
    with pytest.raises(FileChangedError):
        copy(remote("/In/"), File(f"{tmp_path}/"), move=True)
    assert list(tmp_path.iterdir()) == []
    assert len(sharefile.folder("In").versions["a.csv"]) == 2


def test_a_version_that_arrives_just_before_the_delete_survives(sharefile, tmp_path):
    def upload_first(request):
        if request.method == "DELETE":
            sharefile.put("In/a.csv", "new")

    sharefile.put("In/a.csv", "old")
    sharefile.drop(when=upload_first)
    copy(remote("/In/"), File(f"{tmp_path}/"), move=True)
    assert [item.data for item in sharefile.folder("In").versions["a.csv"]] == [b"new"]


def test_only_files_are_listed_with_the_time_of_their_upload(sharefile):
    times = [datetime(2027, 1, 2, 8, 15, 2, micro, UTC) for micro in (0, 470_000)]
    for name, time in zip("ab", times, strict=True):
        sharefile.put(f"In/{name}.csv", modified=time)
    for kind in ("Note", "Link", "SymbolicLink"):
        sharefile.add(Item(kind, kind, sharefile.folder("In")))
    with open_files(remote("/In/")) as files:
        assert [entry.modified for entry in files.entries] == times


def test_a_file_on_display_under_another_name(sharefile, tmp_path):
    sharefile.put("In/Spring scores", "x").file_name = "scores.csv"
    copy(remote("/In/*.csv"), File(f"{tmp_path}/"), move=True)
    assert (tmp_path / "scores.csv").read_text() == "x"
    assert sharefile.paths() == []


def test_a_remote_name_cannot_leave_the_target(sharefile, tmp_path):
    sharefile.add(Item("File", "../x", sharefile.folder("In"), b"x"))
    with pytest.raises(ServiceError, match="leave the target"):
        copy(remote("/In/"), File(f"{tmp_path}/target/"))
    assert list(tmp_path.iterdir()) == []


def test_neither_of_two_folders_with_one_name_is_passed_over(sharefile):
    sharefile.put("In/School/a.csv")
    sharefile.folder("In/Other").name = "School"
    with pytest.raises(ConfigurationError, match="Several folders"), open_files(remote("/In/")):
        pass


def test_names_that_differ_only_in_case_collide_before_any_upload(sharefile, tmp_path):
    for name in ("a.csv", "A.csv"):
        (tmp_path / name).write_text(name)
    with pytest.raises(AlreadyExistsError):
        copy(File(f"{tmp_path}/"), remote("/Out/"), move=True)
    assert sharefile.paths() == []


def test_a_move_onto_itself_in_another_case_is_refused(sharefile):
    sharefile.put("In/a.csv", "x")
    with pytest.raises(ConfigurationError, match="both source and target"):
        copy(remote("/In/"), remote("/IN/"), move=True)


def test_two_slashes_are_refused(sharefile):
    with pytest.raises(ConfigurationError, match="three slashes"), open_files(remote("In/a.csv")):
        pass


@pytest.mark.parametrize("store", ["disk", "s3", "sftp", "sharefile_place"])
def test_an_older_version_that_comes_back_never_replaces_the_newer(request, sharefile, store):
    place = request.getfixturevalue(store)
    sharefile.keeps_versions = True
    for text, microsecond in (("old", 100_000), ("new", 600_000)):
        sharefile.put("In/a.csv", text, datetime(2020, 1, 2, 8, 15, 2, microsecond, UTC))
    source, target = remote("/In/"), File(place.url(), place.conn_id)

    assert len(copy(source, target, move=True)) == 1
    assert copy(source, target, move=True) == []
    assert (place.get("a.csv"), sharefile.get("In/a.csv")) == (b"new", b"old")

    sharefile.put("In/a.csv", "next")
    copy(source, target, move=True)
    assert (place.get("a.csv"), sharefile.get("In/a.csv")) == (b"next", b"old")


def test_a_move_finishes_what_a_killed_one_copied(sharefile):
    sharefile.put("In/a.csv", "x")
    copy(remote("/In/"), remote("/Out/"))
    copy(remote("/In/"), remote("/Out/"), move=True)
    assert sharefile.paths() == ["Out/a.csv"]
