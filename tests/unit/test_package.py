import importlib
import json
import pkgutil
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from airflow.providers_manager import ProvidersManager
from airflow.sdk import BaseHook, BaseOperator
from airflow.triggers.base import BaseTrigger

import airflow_provider_edu
from airflow_provider_edu.get_provider_info import get_provider_info

ROOT = Path(__file__).parents[2]
FACES = (
    "operators",
    "transfers",
    "sensors",
    "triggers",
    "notifications",
    "callables",
    "dags",
    "example_dags",
)


def modules_of(package):
    path = importlib.import_module(f"airflow_provider_edu.{package}").__path__
    return [found.name for found in pkgutil.iter_modules(path, f"airflow_provider_edu.{package}.")]


@pytest.mark.parametrize(
    ("schema", "content"),
    [
        ("provider.yaml.schema.json", yaml.safe_load((ROOT / "provider.yaml").read_text())),
        ("provider_info.schema.json", get_provider_info()),
    ],
    ids=["provider.yaml", "get_provider_info"],
)
def test_airflow_s_schema_accepts_us(schema, content):
    jsonschema.validate(content, json.loads((files("airflow") / schema).read_text()))


def test_airflow_finds_the_provider_and_its_version():
    found = ProvidersManager().providers["airflow-provider-edu"]

    assert found.version == version("airflow-provider-edu") == airflow_provider_edu.__version__
    assert found.data["versions"][0] == found.version
    assert found.version in (ROOT / "CHANGELOG.rst").read_text()
    assert (
        len([name for name in ProvidersManager().notification if name.startswith("airflow_provider_edu")])
        == 8
    )


@pytest.mark.parametrize(
    ("package", "base"),
    [
        ("hooks", BaseHook),
        ("operators", BaseOperator),
        ("transfers", BaseOperator),
        ("sensors", BaseOperator),
        ("triggers", BaseTrigger),
    ],
)
def test_provider_yaml_lists_what_exists(package, base):
    def has_class(module):
        classes = (each for each in vars(importlib.import_module(module)).values() if isinstance(each, type))
        return any(issubclass(each, base) and each.__module__ == module for each in classes)

    entries = get_provider_info()[package]
    listed = {name for entry in entries for name in entry.get("python-modules") or [entry["python-module"]]}

    assert listed == set(filter(has_class, modules_of(package)))


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("", "Column File FileType Metadata Query Table"),
        (".core", "LoadResult copy export load read"),
        (
            ".dags",
            "AWSParamStoreToAirflowDAG AirflowDBCleanDAG DbtSnapshotDag EACustomDAG Feed FeedDag "
            "LoadSharefileCustomUsersDag RunDbtDag S3ToSnowflakeDag SFTPToSnowflakeDag "
            "SnowflakeKeypairRotationDag Transform UpdateDbtDocsDag dags_from_yaml read_yaml",
        ),
    ],
)
def test_public_names(module, names):
    package = importlib.import_module(f"airflow_provider_edu{module}")

    assert sorted(package.__all__) == [getattr(package, name).__name__ for name in names.split()]


def test_building_dags_loads_no_driver_and_opens_no_connection():
    heavy = "pyarrow numpy pandas duckdb boto3 paramiko asyncssh sqlglot slack_sdk gspread simple_salesforce"
    modules = [name for package in FACES for name in modules_of(package)]
    script = f"""if True:
        import importlib, sys
        from airflow.sdk import DAG, BaseHook, BaseOperator, task
        before = set(sys.modules)
        def refuse(event, arguments):
            assert event not in ("socket.connect", "sqlite3.connect"), event
        sys.addaudithook(refuse)
        for name in {modules!r}:
            importlib.import_module(name)
            loaded = set({heavy!r}.split()) & set(sys.modules) - before
            assert not loaded, (name, loaded)
    """

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
