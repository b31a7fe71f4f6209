from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.core.scripts import ScriptError
from airflow_provider_edu.exceptions import AlreadyExistsError, NotFoundError
from airflow_provider_edu.operators.s3 import LoopS3FileTransformOperator


@pytest.fixture
def transform(s3, tmp_path):
    def run(keys, body='cat "$1" > "$2"; printf "%s" "${3:-!}" >> "$2"', run_id="first", **options):
        script = tmp_path / "script.sh"
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)
        ends = {"source_aws_conn_id": s3.conn_id, "dest_aws_conn_id": s3.conn_id}
        task = LoopS3FileTransformOperator(
            source_s3_keys=keys, transform_script=str(script), **ends, **options
        )
        return task.execute({"ti": SimpleNamespace(dag_id="d", run_id=run_id, task_id="t", map_index=-1)})

    for key in ("in/a.csv.csv", "in/b.txt", "other/b.csv"):
        s3.put(key, key.encode())
    return run


def test_each_key_is_transformed(transform, s3):
    keys = ["in/", "in/b.txt", "in/a.csv.csv"]
    options = {"dest_s3_prefix": "out", "dest_s3_file_extension": ".jsonl", "script_args": ["; $(x)"]}
    assert transform(keys, **options) == ["out/b.jsonl", "out/a.csv.jsonl"]
    assert s3.get("out/b.jsonl") == b"in/b.txt; $(x)"


def test_urls_and_a_templated_list_work(transform, s3):
    assert transform(str([s3.url("in/b.txt")]), dest_s3_prefix=s3.url("out/")) == [s3.url("out/b.txt")]
    assert s3.get("out/b.txt") == b"in/b.txt!"


def test_a_retry_does_not_transform_in_place_twice(transform, s3):
    assert transform(["in/b.txt"]) == transform(["in/b.txt"]) == ["in/b.txt"]
    assert s3.get("in/b.txt") == b"in/b.txt!"


def test_without_replace_only_the_tasks_own_result_may_be_there(transform):
    options = {"dest_s3_prefix": "out", "replace": False}
    assert transform(["in/b.txt"], **options) == transform(["in/b.txt"], **options)
    with pytest.raises(AlreadyExistsError, match="replace is off"):
        transform(["in/b.txt"], run_id="second", **options)


def test_the_files_run_at_once(transform, tmp_path):
    meet = (
        f'cd {tmp_path}; touch met.$$; until [ $(ls met.* | wc -l) = 2 ]; do sleep 0.05; done; cp "$1" "$2"'
    )
    assert len(transform(["in/b.txt", "other/b.csv"], meet, dest_s3_prefix="out")) == 2


@pytest.mark.parametrize(
    ("keys", "body", "error", "message"),
    [
        (["in/b.txt"], 'echo half > "$2"; exit 7', ScriptError, r"exit code 7 for s3://.*/in/b\.txt"),
        (["in/b.txt"], "true", ScriptError, "wrote no result"),
        (["in/b.txt", "other/b.csv"], 'cp "$1" "$2"', AlreadyExistsError, "would both end as"),
        (["in/b.txt", "in/b"], 'cp "$1" "$2"', NotFoundError, "in/b$"),
        ([], "", AirflowSkipException, "no files"),
    ],
)
def test_a_fault_publishes_nothing(transform, s3, keys, body, error, message):
    with pytest.raises(error, match=message):
        transform(keys, body, dest_s3_prefix="out", dest_s3_file_extension="json")
    assert len(s3.keys()) == 3


def test_s3_select_needs_no_script(s3):
    s3.put("in/a.csv", b"1,x\n2,y\n")
    ends = {"source_aws_conn_id": s3.conn_id, "dest_aws_conn_id": s3.conn_id, "dest_s3_prefix": "out"}
    query = "SELECT * FROM S3Object"
    LoopS3FileTransformOperator(source_s3_keys=["in/a.csv"], select_expression=query, **ends).execute({})
    assert s3.get("out/a.csv").split() == [b"1,x", b"2,y"]
