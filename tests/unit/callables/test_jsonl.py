import csv
import json
from pathlib import Path

import numpy
import pendulum
import pytest
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.callables.jsonl import serialize_json_records_to_disk, translate_csv_file_to_jsonl
from airflow_provider_edu.exceptions import (
    AlreadyExistsError,
    ColumnMismatchError,
    ConfigurationError,
    ReadError,
)


def records(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


@pytest.mark.parametrize("name", ["a.csv", "a.CSV", "a.txt"])
def test_one_file_converts_beside_itself_and_stays_whole(saved, tmp_path, name):
    content = '\ufeff"StudentID",Note,Note\n007, "a"\\ ,\n'
    source = saved(content, name)

    output = translate_csv_file_to_jsonl(source.path, ds="2027-01-02")

    assert output == str(tmp_path / "a.jsonl")
    assert records(output) == [{"StudentID": "007", "Note": ' "a"\\ ', "Note_2": ""}]
    assert Path(source.path).read_text() == content


def test_a_folder_converts_and_a_night_without_files_skips(saved, tmp_path):
    saved("StudentID\nZoë\n".encode("cp1252"), "a.csv")
    saved("StudentID\n2\n", "deep/b.csv")
    options = {
        "delete_csv": True,
        "metadata_dict": {"apiYear": 2027},
        "to_snake_case": True,
        "encoding": "cp1252",
    }

    assert translate_csv_file_to_jsonl(str(tmp_path), **options) == str(tmp_path)
    with pytest.raises(AirflowSkipException):
        translate_csv_file_to_jsonl(str(tmp_path), **options)

    assert {path.name: records(path) for path in tmp_path.rglob("*.*")} == {
        "a.jsonl": [{"student_id": "Zoë", "api_year": 2027}],
        "b.jsonl": [{"student_id": "2", "api_year": 2027}],
    }


def test_repeated_headers_lose_no_cell(samples, tmp_path):
    source = samples / "fastbridge_duplicate_headers.csv"

    output = translate_csv_file_to_jsonl(str(source), str(tmp_path / "a.jsonl"))

    with source.open(newline="") as stream:
        assert [list(record.values()) for record in records(output)] == list(csv.reader(stream))[1:]


@pytest.mark.parametrize(
    ("other", "content", "options", "error"),
    [
        ("b.csv", "a,b\n1\n", {}, ReadError),
        ("a.txt", "a\n1\n", {}, AlreadyExistsError),
        ("b.csv", "tenant\n1\n", {"metadata_dict": {"tenant": "x"}}, ColumnMismatchError),
    ],
)
def test_one_bad_file_keeps_every_input(saved, tmp_path, other, content, options, error):
    saved("a\n1\n", "a.csv")
    saved(content, other)

    with pytest.raises(error):
        translate_csv_file_to_jsonl(str(tmp_path), delete_csv=True, **options)

    assert {path.name for path in tmp_path.iterdir()} - {"a.jsonl"} == {"a.csv", other}


def test_the_input_is_never_the_output(saved):
    path = saved("a\n1\n").path

    with pytest.raises(ConfigurationError, match="is the input"):
        translate_csv_file_to_jsonl(path, path)


def test_no_rows_is_a_skip(saved, tmp_path):
    with pytest.raises(AirflowSkipException):
        translate_csv_file_to_jsonl(saved("a,b\n").path)
    with pytest.raises(AirflowSkipException):
        serialize_json_records_to_disk(iter([]), str(tmp_path / "a.jsonl"))

    assert not list(tmp_path.glob("*.jsonl"))


def test_records_are_appended_whole_or_not_at_all(tmp_path):
    path = str(tmp_path / "new" / "a.jsonl")

    def failing():
        yield from [{"n": 0}] * 2000
        raise KeyError

    serialize_json_records_to_disk([{"ItemID": 1}], path, metadata_dict={"Year": 2027}, to_snake_case=True)
    with pytest.raises(KeyError):
        serialize_json_records_to_disk(failing(), path, "a")
    serialize_json_records_to_disk([{"n": 2}], path, "a")

    assert records(path) == [{"item_id": 1, "year": 2027}, {"n": 2}]


def test_what_a_desktop_leaves_is_not_translated(saved, tmp_path):
    for name, content in {"a.csv": b"a\n1\n", "Thumbs.db": b"\xd0\xcf\x11\xe0", "~$a.xlsx": b"\xff"}.items():
        saved(content, name)
    translate_csv_file_to_jsonl(str(tmp_path))
    assert [path.name for path in tmp_path.glob("*.jsonl")] == ["a.jsonl"]


def test_an_earlier_output_stands_for_a_deleted_input_only_in_a_retry(run_tasks, saved):
    tasks = """
        from airflow_provider_edu.callables.jsonl import translate_csv_file_to_jsonl

        @task(retries=retries, retry_delay=0)
        def translate(ti):
            result = translate_csv_file_to_jsonl(path, delete_csv=True)
            assert ti.try_number > retries
            return result

        translate()
    """
    path = saved("a\n1\n", "a.csv").path
    assert run_tasks(tasks, path=path, retries=1).xcom("translate").endswith("a.jsonl")
    assert "no file" in str(run_tasks(tasks, path=path, retries=0, failing=["translate"]).errors)


def test_airflow_s_times_and_numpy_s_numbers_are_written(tmp_path):
    pulled = {"pulled": pendulum.datetime(2027, 1, 2)}
    serialize_json_records_to_disk([{"n": numpy.float64(1.5)}], str(tmp_path / "a.jsonl"), "w", pulled)
    assert (tmp_path / "a.jsonl").read_text() == '{"n":1.5,"pulled":"2027-01-02T00:00:00+00:00"}\n'
