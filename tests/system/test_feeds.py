import json
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from airflow_provider_edu import Metadata, Table, example_dags
from airflow_provider_edu.core import read

EXAMPLE = Path(example_dags.__file__).with_name("example_feeds.py")
NIGHT = datetime(2027, 1, 1, 6, tzinfo=UTC)
DATED = {"logical_date": NIGHT}
UNDATED = {"logical_date": None, "run_after": NIGHT}


def rows(table, *columns):
    return sorted(tuple(row.values()) for row in read(table).read_all().select(columns).to_pylist())


@pytest.fixture
def example(add_connection, sftp, postgres_fields, slack):
    add_connection("vendor_sftp", **sftp.fields)
    add_connection("slack", **slack.fields)
    return add_connection("warehouse", **postgres_fields)


def test_one_district_s_bad_file_stops_no_other_and_the_run_is_red(
    run_dag, example, sftp, slack, monkeypatch
):
    source = EXAMPLE.read_text().replace("globals().update(", "globals().update(found := ") + (
        "\nfor task in found['example_assessments'].tasks: task.retries = 0"
    )
    table = Table("nwea__map_growth", example)
    sftp.put("districts/0123/2027/a.csv", "Student ID,Score\n007,1\n")
    sftp.put("districts/255901001/2027/a.csv", "Student ID,Points\nMARKER,2\n")

    run = run_dag(source, "example_assessments")

    assert (run.state, run.task_states) == (
        "failed",
        {"map_growth_0123_2027": "success", "map_growth_255901001_2027": "failed"},
    )
    assert rows(table, "tenant_code", "student_id", "score") == [("0123", "007", 1)]
    assert sftp.names() == ["districts/255901001/2027/a.csv"]
    [alert] = slack.messages
    assert "wrong columns" in alert
    assert "1 column gone (score)" in alert
    assert "MARKER" not in alert

    sftp.put("districts/0123/2027/b.csv", "Student ID,Score\n008,1\n")
    conf = {"accept_changes": True, "only_feeds": ["map_growth_255901001_2027"]}
    run = run_dag(source, "example_assessments", run_conf=conf)

    assert run.task_states == {"map_growth_0123_2027": "skipped", "map_growth_255901001_2027": "success"}
    assert run.xcom("map_growth_255901001_2027") == {"rows_read": 1, "rows_loaded": 1, "rows_rejected": 0}
    assert sftp.names() == ["districts/0123/2027/b.csv"]


def test_a_feed_in_the_user_s_dag_updates_its_asset_only_when_it_loads(run_dag, example, sftp):
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    sftp.put("roster/a.csv", "student_id,name\n1,Al\n")

    runs = [run_dag(EXAMPLE, "example_roster", run_conf=conf) for conf in ({}, {}, {"force_reload": True})]

    assert [run.task_states["after_a_load"] for run in runs] == ["success", "skipped", "success"]
    with create_session() as session:
        events = session.query(AssetEvent).filter_by(source_dag_id="example_roster").all()
        assert [event.uri for event in events] == ["x-edu+table://warehouse/roster"] * 2


@pytest.fixture
def raw(snowflake_conn, snowflake_fields):
    """The arguments that name a schema of raw tables, and a way to read one."""
    database = snowflake_fields["extra"]["database"]

    def raw_rows(name):
        found = read(Table(name, snowflake_conn, Metadata("external"))).read_all().to_pylist()
        return sorted((row | {"v": json.loads(row["v"])} for row in found), key=lambda row: row["filename"])

    return {"snowflake_conn_id": snowflake_conn, "database": database, "schema": "external"}, raw_rows


def script(path, body):
    path.write_text(f"#!{sys.executable}\nimport json, sys\nfrom pathlib import Path\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("tenant", "when", "is_manual"), [("255901001", DATED, False), ("0123", UNDATED, True)]
)
def test_s3_to_snowflake(run_dag, s3, raw, tmp_path, tenant, when, is_manual):
    place, raw_rows = raw
    folder = f"{tenant}/sis/{{0}}/2027/20270101" if is_manual else f"{tenant}/sis/2027/20270101/{{0}}"
    s3.put(folder.format("student") + "/a.csv", b"007")
    s3.put(other := folder.format("student_scores") + "/a.csv", b"other")
    to_json = "Path(sys.argv[2]).write_text(json.dumps({'id': Path(sys.argv[1]).read_text()}))"
    arguments = place | {
        "dag_id": "s3_to_snowflake",
        "tenant_code": tenant,
        "api_year": 2027,
        "data_source": "sis",
        "resource_names": ["student", "staff"],
        "s3_source_conn_id": s3.conn_id,
        "s3_dest_conn_id": s3.conn_id,
        "s3_dest_file_extension": ".jsonl",
        "transform_script": script(tmp_path / "to_json", to_json),
        "pool": "default_pool",
        "is_manual_upload": is_manual,
        "full_replace": True,
        "schedule_interval": "0 6 * * *",
        "default_args": {"start_date": "2026-08-01"},
    }
    source = f"""
        from airflow_provider_edu.dags import S3ToSnowflakeDag
        factory = S3ToSnowflakeDag(**{arguments!r})
        factory.build_s3_to_snowflake_dag()
        dag = factory.dag
    """

    run = run_dag(source, **when)

    key = f"{tenant}/2027/20270101/20270101T060000/student/a.jsonl"
    assert run.task_states == {"student": "success", "staff": "skipped"}
    assert set(s3.keys()) == {key, other}
    assert raw_rows("sis__student") == [
        {
            "filename": key,
            "file_row_number": 1,
            "tenant_code": tenant,
            "api_year": 2027,
            "pull_date": date(2027, 1, 1),
            "pull_timestamp": datetime(2027, 1, 1, 6),
            "name": "student",
            "v": {"id": "007"},
        }
    ]


def test_sftp_to_snowflake(run_dag, s3, sftp, raw, tmp_path):
    place, raw_rows = raw
    sftp.put("out/north.jsonl", '{"id": "007"}\n')
    sftp.put("out/south.txt", "008")
    to_json = script(
        tmp_path / "to_json.py",
        "record = {'id': Path(sys.argv[1], 'south.txt').read_text()}\n"
        "Path(sys.argv[2], 'b.txt').write_text(json.dumps(record))",
    )
    source = f"""
        from airflow_provider_edu.dags import SFTPToSnowflakeDag
        factory = SFTPToSnowflakeDag(
            dag_id="sftp_to_snowflake", s3_conn_id={s3.conn_id!r}, pool="default_pool", domain="nwea",
            sftp_conn_id={sftp.conn_id!r}, sftp_filepath="/out", local_base_path="{tmp_path}/local",
            full_replace=True, **{place!r},
        )
        add = factory.build_tenant_year_resource_taskgroup
        add("0123", 2027, "map", file_pattern="*.jsonl")
        add(255901001, 2027, "map", file_pattern="*.txt", transform_script={to_json!r})
        dag = factory.dag
    """

    assert run_dag(source, **UNDATED).state == "success"

    folder = "2027/20270101/20270101T060000/map"
    expected = [(f"0123/{folder}/north.jsonl", {"id": "007"}), (f"255901001/{folder}/b.txt", {"id": "008"})]
    assert [(row["filename"], row["v"]) for row in raw_rows("nwea__map")] == expected
    assert s3.keys() == [key for key, _ in expected]
    assert (tmp_path / f"local/255901001/{folder}/raw/south.txt").read_text() == "008"

    (sftp.root / "out/south.txt").unlink()
    assert set(run_dag(source).task_states.values()) == {"skipped"}
    assert len(raw_rows("nwea__map")) == 2


def test_sharefile_custom_users(run_dag, s3, sharefile, raw, dbt_project):
    place, raw_rows = raw
    sharefile.put("Users/0123/New Users.csv", b"EmailAddress,SchoolID\nzo\xeb@example.org,007\n")
    for name in "ab":
        sharefile.put(f"Users/255901001/{name}.csv", b"EmailAddress,SchoolID\nbo@example.org,1\n")
    dbt_project.write("models/stg_auth__heimdall_custom_users.sql", "SELECT 1 AS built")
    source = f"""
        from airflow.sdk import DAG
        from airflow_provider_edu.dags import LoadSharefileCustomUsersDag
        heimdall = DAG("heimdall")
        dag = LoadSharefileCustomUsersDag(
            dag_id="custom_users", tenant_codes=["0123", 255901001], sharefile_conn_id={sharefile.conn_id!r},
            sharefile_base_path="/Users", tmp_dir="/unused", colnames=["email_address", "school_id"],
            s3_conn_id={s3.conn_id!r}, s3_base_dir="users", s3_bucket={s3.name!r},
            snowflake_conn_id={place["snowflake_conn_id"]!r}, snowflake_database={place["database"]!r},
            snowflake_schema="EXTERNAL", snowflake_table="Custom_Users", dbt_repo_path="{dbt_project.path}",
            dbt_target_name="duckdb", dbt_bin_path={dbt_project.bin!r}, heimdall_dag_id="heimdall",
            delete_remote=True, file_options={{"encoding": "cp1252"}},
        ).dag
    """

    run = run_dag(source, "custom_users", **UNDATED)

    assert run.state == "failed"
    assert run.task_states == {
        "0123.load": "success",
        "255901001.load": "failed",
        "every_tenant_loaded": "upstream_failed",
        "run_dbt_security_table": "success",
        "trigger_heimdall_dag": "success",
    }
    [row] = raw_rows("custom_users")
    assert (row["tenant_code"], row["v"]) == (
        "0123",
        {"email_address": "zoë@example.org", "school_id": "007"},
    )
    assert s3.keys() == [row["filename"]] == ["users/20270101/20270101T060000/0123/new_users.jsonl"]
    assert sharefile.paths() == ["Users/255901001/a.csv", "Users/255901001/b.csv"]
    assert dbt_project.rows("SELECT * FROM stg_auth__heimdall_custom_users") == [(1,)]
