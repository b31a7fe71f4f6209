import pytest

from airflow_provider_edu.callables.zip import extract_zips
from airflow_provider_edu.exceptions import ReadError
from tests.unit.core.records.test_parts import zipped


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_each_archive_goes_into_a_folder_of_its_name(saved, tmp_path):
    saved(zipped({"deep/a.csv": "one"}), "[in]/A.ZIP")
    saved(zipped({"b.csv": "two"}), "[in]/left.zip")

    extract_zips(
        str(tmp_path / "[in]"), str(tmp_path / "out"), lambda name: name != "left.zip", remove_zips=True
    )

    assert tree(tmp_path) == ["[in]/left.zip", "out/A/deep/a.csv"]
    assert (tmp_path / "out/A/deep/a.csv").read_text() == "one"


def test_a_wrong_password_leaves_no_output(saved, tmp_path, add_connection):
    saved(zipped({"a.csv": "one"}, b"right"), "a.zip")

    with pytest.raises(ReadError, match="password is wrong"):
        extract_zips(
            str(tmp_path),
            remove_zips=True,
            password_conn_id=add_connection("zip", conn_type="generic", password="other"),
        )
    assert tree(tmp_path) == ["a.zip"]

    extract_zips(str(tmp_path), password_conn_id=add_connection("zip", conn_type="generic", password="right"))
    assert tree(tmp_path) == ["a.zip", "a/a.csv"]


def test_what_a_desktop_leaves_is_no_archive(saved, tmp_path):
    saved(zipped({"a.csv": "one"}), "a.zip")
    saved("attributes", "._a.zip")
    extract_zips(str(tmp_path))
    assert tree(tmp_path) == ["._a.zip", "a.zip", "a/a.csv"]
