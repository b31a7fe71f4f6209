from datetime import UTC, datetime

import pytest
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_edu.callables.sharefile import (
    check_for_new_files,
    disk_to_sharefile,
    list_sharefile_objects,
    s3_to_sharefile,
    sharefile_copy_file,
    sharefile_to_disk,
)
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    AlreadyExistsError,
    ConfigurationError,
    NotFoundError,
    ServiceError,
)

CONN = "sharefile_default"
FILES = ["In/Fall Scores.CSV", "In/North High/roster.csv", "In/notes.txt", "In2/other.csv"]


@pytest.fixture
def filled(sharefile):
    for day, path in enumerate(FILES, 1):
        sharefile.put(path, path, datetime(2027, 1, day, tzinfo=UTC))
    return sharefile


def on_disk(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_list_names_what_a_folder_holds(filled):
    assert list_sharefile_objects(CONN, "/In") == ["Fall Scores.CSV", "North High", "notes.txt"]
    filled.folder("Empty")
    with pytest.raises(AirflowSkipException):
        list_sharefile_objects(CONN, "/Empty")


class TestToDisk:
    @pytest.mark.parametrize(
        ("path", "options", "arrived"),
        [
            ("/In", {}, ["North High/roster.csv", "fall_scores.csv", "notes.txt"]),
            ("In/", {"recursive": False}, ["fall_scores.csv", "notes.txt"]),
            ("/In", {"file_pattern": r"(?i)^[fr].*\.csv"}, ["North High/roster.csv", "fall_scores.csv"]),
            ("/In/Fall Scores.CSV", {}, ["fall_scores.csv"]),
            ("/In/Fall Scores.CSV", {"recursive": False}, ["fall_scores.csv"]),
        ],
    )
    def test_it_takes_and_deletes_just_the_chosen_files(self, filled, tmp_path, path, options, arrived):
        assert sharefile_to_disk(CONN, path, tmp_path, delete_remote=True, **options) == str(tmp_path)
        assert on_disk(tmp_path) == arrived
        assert sorted([*filled.paths(), *((tmp_path / name).read_text() for name in arrived)]) == FILES

    def test_stamps_name_the_folder_and_the_text_false_deletes_nothing(self, filled, tmp_path):
        folder = sharefile_to_disk(CONN, "/In2", tmp_path, 20270102, "20270102T000000", "False", ti=None)
        assert folder == f"{tmp_path}/20270102/20270102T000000"
        assert on_disk(tmp_path) == ["20270102/20270102T000000/other.csv"]
        assert filled.paths() == FILES

    @pytest.mark.parametrize("options", [{}, {"recursive": False}])
    def test_absence_skips_but_denial_fails(self, filled, tmp_path, options):
        with pytest.raises(AirflowSkipException):
            sharefile_to_disk(CONN, "/Missing", tmp_path, **options)
        filled.folder("In").denied = True
        with pytest.raises(AccessDeniedError):
            sharefile_to_disk(CONN, "/In", tmp_path, **options)

    def test_names_that_would_collide_fail_before_anything_moves(self, filled, tmp_path):
        filled.put("In/fall_scores.csv")
        with pytest.raises(AlreadyExistsError, match="fall_scores"):
            sharefile_to_disk(CONN, "/In", tmp_path, delete_remote=True)
        assert on_disk(tmp_path) == []
        assert len(filled.paths()) == 5

    def test_one_failed_file_fails_the_task_and_deletes_nothing(self, filled, tmp_path):
        filled.root.find("In/notes.txt").denied = True
        with pytest.raises(AccessDeniedError, match=r"notes\.txt"):
            sharefile_to_disk(CONN, "/In", tmp_path, delete_remote=True)
        assert filled.paths() == FILES

    @pytest.mark.parametrize(
        "change",
        [
            *({"sharefile_path": path} for path in ("", "/", "/In//*.csv")),
            *({"local_path": path} for path in ("", "None")),
            {"file_pattern": "*.csv"},
        ],
    )
    def test_bad_arguments_delete_nothing(self, filled, tmp_path, change):
        with pytest.raises(ConfigurationError):
            sharefile_to_disk(
                CONN, **{"sharefile_path": "/In", "local_path": tmp_path} | change, delete_remote=True
            )
        assert filled.paths() == FILES


class TestToSharefile:
    def test_a_folder_or_a_file(self, sharefile, tmp_path):
        (tmp_path / "Sub").mkdir()
        for name in ("A b.csv", "Sub/c.csv"):
            (tmp_path / name).write_text(name)
        for folder, path in (("All", tmp_path), ("One", tmp_path / "Sub/c.csv")):
            sharefile.folder(folder)
            disk_to_sharefile(CONN, f"/{folder}", path)
        assert sharefile.paths() == ["All/A b.csv", "All/Sub/c.csv", "One/c.csv"]

    def test_a_mistyped_folder_is_not_created(self, sharefile):
        with pytest.raises(NotFoundError, match="/Typo"):
            disk_to_sharefile(CONN, "/Typo", __file__)
        assert sharefile.root.children() == []

    @pytest.mark.parametrize("name", [None, "Renamed.csv"])
    def test_from_s3(self, sharefile, s3, name):
        s3.put("exports/a.csv", b"007")
        sharefile.folder("Out")
        s3_to_sharefile(s3.conn_id, "exports/a.csv", CONN, "/Out", name)
        assert sharefile.get(f"Out/{name or 'a.csv'}") == b"007"


class TestCopy:
    def test_a_folder_s_top_level_moves_on_the_server(self, filled):
        sharefile_copy_file(CONN, "/In", "/In2", delete_source=True)
        assert filled.paths() == [FILES[1], "In2/Fall Scores.CSV", "In2/notes.txt", "In2/other.csv"]
        assert filled.storage.requests == []

    def test_an_older_version_that_comes_back_is_left(self, filled):
        filled.put("In/notes.txt", "old", datetime(2020, 1, 1, tzinfo=UTC))
        filled.put("In/notes.txt", "new")
        sharefile_copy_file(CONN, "/In/notes.txt", "/In2", delete_source=True)
        with pytest.raises(AirflowSkipException):
            sharefile_copy_file(CONN, "/In/notes.txt", "/In2", delete_source=True)
        assert filled.get("In2/notes.txt") == b"new"

    def test_one_file_is_copied(self, filled):
        sharefile_copy_file(CONN, "/In/notes.txt", "/In2")
        assert filled.paths() == sorted([*FILES, "In2/notes.txt"])

    @pytest.mark.parametrize(
        ("source", "target", "error"),
        [
            ("/In", "/In2", ServiceError),
            ("/In", "/in", ConfigurationError),
            ("/In", "/Typo", NotFoundError),
            ("/In/typo.csv", "/In2", NotFoundError),
        ],
    )
    def test_without_a_copy_the_source_stays(self, filled, source, target, error):
        filled.copy_states = ["Created", "Failure"]
        with pytest.raises(error):
            sharefile_copy_file(CONN, source, target, delete_source=True)
        assert filled.paths() == FILES


class TestNewFiles:
    @pytest.mark.parametrize(
        ("since", "is_new"),
        [
            (None, True),
            ("None", True),
            (datetime(2027, 1, 3), True),
            ("2027-01-03 01:00:00+02:00", True),
            ("2027-01-02T23:00:00-02:00", False),
        ],
    )
    def test_it_skips_unless_one_is_new(self, filled, since, is_new):
        try:
            check_for_new_files(CONN, "/In", "3", since)
        except AirflowSkipException:
            assert not is_new
        else:
            assert is_new

    def test_a_wrong_count_fails_for_good_but_no_files_skips(self, filled):
        with pytest.raises(AirflowFailException, match="3 files instead of 1"):
            check_for_new_files(CONN, "/In", 1)
        with pytest.raises(AirflowSkipException):
            check_for_new_files(CONN, "/Missing", 1)


def test_a_version_that_the_download_leaves_behind_is_not_counted(run_tasks, sharefile, tmp_path):
    tasks = """
        from airflow.providers.standard.operators.python import PythonOperator
        from airflow_provider_edu.callables.sharefile import check_for_new_files, sharefile_to_disk

        check = PythonOperator(task_id="check", python_callable=check_for_new_files, op_args=[conn, "/In", 1])
        move = {"local_path": folder, "delete_remote": True}
        check >> PythonOperator(
            task_id="move", python_callable=sharefile_to_disk, op_args=[conn, "/In"], op_kwargs=move
        )
    """
    sharefile.put("In/a.csv", "old", datetime(2020, 1, 1, tzinfo=UTC))
    for name in ("a.csv", "b.csv"):
        sharefile.put(f"In/{name}", "new")
        assert run_tasks(tasks, conn=CONN, folder=str(tmp_path)).task_states["move"] == "success"
    assert sorted(path.read_text() for path in tmp_path.rglob("*.csv")) == ["new", "new"]
