import json
from pathlib import Path

import pytest
import sqlalchemy
from airflow.sdk import serde

from airflow_provider_edu import Column, File, FileType, Metadata, Query, Table
from airflow_provider_edu.exceptions import ConfigurationError


@pytest.mark.parametrize(
    "reference",
    [
        File("a.csv"),
        File("s3://b/a.txt", "s3", "CSV", layout=[("id", 0, 4)], types={"id": "text"}, trim=False, sheet=0),
        File("a.txt", layout=File("s3://b/layout.csv", "s3", FileType.CSV)),
        Table(conn_id="duckdb"),
        Table("t", "duckdb", Metadata("s", "d"), [sqlalchemy.Column("id", sqlalchemy.String(9))], temp=True),
        Query("SELECT :n", "duckdb", {"n": 1}),
    ],
    ids=repr,
)
def test_a_reference_survives_xcom(reference):
    assert serde.deserialize(json.loads(json.dumps(serde.serialize(reference)))) == reference


def test_references_stored_in_format_1_open():
    def stored(name, data):
        return {"__classname__": f"airflow_provider_edu.model.{name}", "__version__": 1, "__data__": data}

    file = stored("File", {"path": "s3://b/a", "conn_id": "s3", "filetype": "csv", "header_row": 3})
    columns = [{"name": "id", "type": "text"}]
    table = stored("Table", {"name": "t", "metadata": {"schema": "s", "database": None}, "columns": columns})

    assert serde.deserialize(file) == File("s3://b/a", "s3", FileType.CSV, header_row=3)
    assert serde.deserialize(table) == Table("t", metadata=Metadata("s"), columns=[Column("id")])


def test_only_a_missing_name_makes_a_table_temporary():
    assert Table().temp
    assert not Table("_tmp_mine").temp


def test_a_path_object_is_a_path():
    assert File(Path("/data/a.csv")).path == "/data/a.csv"


def test_an_unknown_filetype_lists_the_known():
    with pytest.raises(ConfigurationError, match="csv, json, ndjson"):
        File("a", filetype="avro")


def test_references_are_templated_as_text_and_pass_between_tasks(run_dag):
    run = run_dag(
        """
        from airflow.sdk import DAG, task
        from airflow_provider_edu import File, Metadata, Table

        with DAG("references", params={"tenant": "255901"}, render_template_as_native_obj=True):
            @task
            def forward(*references):
                return list(references)

            tenant = "{{ params.tenant }}"
            forward(forward(File(tenant), Table(tenant, metadata=Metadata(tenant))))
        """
    )

    assert run.xcom("forward__1") == [[File("255901"), Table("255901", metadata=Metadata("255901"))]]
