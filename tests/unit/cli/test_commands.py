import contextlib
import json
import os
import pty
import subprocess
import sys
from dataclasses import replace

import pytest
from airflow.cli.cli_parser import get_parser
from airflow.models import Connection
from airflow.utils.session import create_session

from airflow_provider_edu import Metadata, Table
from airflow_provider_edu.core import read
from airflow_provider_edu.dags import dags_from_yaml
from tests.unit.core.feeds.test_run import run


@pytest.fixture
def edu(capsys, monkeypatch, airflow_home):
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "")
    monkeypatch.delenv("_AIRFLOW_PROCESS_CONTEXT")  # The commands set it; this has it taken out again.

    def command(*words):
        arguments = get_parser().parse_args(["edu", *map(str, words)])
        capsys.readouterr()
        arguments.func(arguments)
        return capsys.readouterr().out

    return command


def test_peek_shows_what_the_reader_sees(edu, saved):
    file = saved("Spring\n\nID;Score;Fee;Note\n007;1;2;[red]\x1b[2J\n008;2;3;x\n009;n/a;4;y\n")

    report = json.loads(edu("peek", file, "--json", "--rows", 1, "--types", "fee=decimal(5,2),note=text"))

    assert (report["delimiter"], report["header_row"], report["row_count"]) == (";", 3, 3)
    assert [tuple(column.values()) for column in report["columns"]] == [
        ("id", "text"),
        ("score", "text"),
        ("fee", "decimal(5,2)"),
        ("note", "text"),
    ]
    assert [(doubt["column"], doubt["line"]) for doubt in report["doubts"]] == [("score", 6)]
    assert [row["id"] for row in report["rows"]] == ["007"]
    assert r"[red]\x1b[2J" in edu("peek", file)


def test_a_bad_file_ends_in_a_message(edu, saved):
    with pytest.raises(SystemExit, match=r"Error: .*line 2.*pad_short_rows"):
        edu("peek", saved("a,b\n1\n"))


def test_load_finds_a_connection_in_airflow_s_database(edu, saved, tmp_path):
    words = ("load", saved("a\n1\n"), "--conn-id", "in_database", "--table", "t")
    with pytest.raises(SystemExit, match=r"Error: .*in_database"):
        edu(*words)
    with create_session() as session:
        session.add(Connection(conn_id="in_database", conn_type="duckdb", host=str(tmp_path / "a.duckdb")))

    edu(*words)

    assert read(Table("t", "in_database")).read_all().to_pylist() == [{"a": 1}]


def test_load_shows_a_bar_on_a_terminal(saved, duckdb_conn):
    screen, terminal = pty.openpty()
    words = ["load", saved("a,b\n1\n").path, "--conn-id", duckdb_conn, "--table", "raw.t", "--pad-short-rows"]

    command = [sys.executable, "-m", "airflow", "edu", *words]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while data := os.read(screen, 1 << 16):
                shown += data

    assert b"Loading raw.t" in shown
    assert read(Table("t", duckdb_conn, Metadata("raw"))).read_all().to_pylist() == [{"a": 1, "b": None}]


def test_check_names_an_option_that_would_fail_at_night(edu, saved):
    feed = "{source: a.csv, target: {name: t, conn_id: c}, types: {a: intt}}"

    with pytest.raises(SystemExit, match=r"dags\.d\.feeds\.f\.types: 'intt'"):
        edu("check", saved(f"dags: {{d: {{feeds: {{f: {feed}}}}}}}", "feeds.yml"))


def test_check_and_status(edu, saved, tmp_path, duckdb_conn):
    loaded = saved("id\n1\n2\n", "0123/a.csv")
    config = saved(
        f"""
        dags:
          nightly:
            feeds:
              map:
                for_each: {{tenant_code: [0123, 0456]}}
                source: {tmp_path}/{{tenant_code}}/
                target: {{name: scores, conn_id: {duckdb_conn}}}
        """,
        "feeds.yml",
    )
    dag_file = saved(
        f"# An airflow dag\nfrom airflow_provider_edu.dags import dags_from_yaml\n"
        f"globals().update(dags_from_yaml({config.path!r}))",
        "dags/feeds.py",
    )
    run(dags_from_yaml(config.path)["nightly"].get_task("map_0123").feed)

    assert "map_0456" in edu("check", config)
    assert [line.split() for line in edu("status", config).splitlines()[2:]] == [
        ["map_0123", "scores", loaded.path, "2", "0", "min"],
        ["map_0456", "scores", "never", "loaded"],
    ]
    assert [row["rows"] for row in json.loads(edu("status", dag_file, "--json"))] == [2, None]


def test_status_tells_districts_apart_beside_a_templated_scope(edu, saved, duckdb_conn):
    loaded = saved("id\n1\n", "a.csv")
    feed = {
        "source": loaded.path,
        "target": {"name": "scores", "conn_id": duckdb_conn},
        "for_each": {"tenant_code": ["a", "b"]},
        "scope": {"day": "{{ ds }}"},
    }
    config = saved(json.dumps({"dags": {"nightly": {"feeds": {"map": feed}}}}), "feeds.yml")
    declared = dags_from_yaml(config.path)["nightly"].get_task("map_a").feed
    run(replace(declared, scope={"tenant_code": "a", "day": "2027-01-04"}))

    assert [row["rows"] for row in json.loads(edu("status", config, "--json"))] == [1, None]
