import json
from importlib.resources import files

import jsonschema
import pytest
from airflow.sdk._shared.secrets_masker import DEFAULT_SENSITIVE_FIELDS

from airflow_provider_edu.get_provider_info import get_provider_info


def connection_types():
    return [form["connection-type"] for form in get_provider_info()["connection-types"]]


def test_it_fits_airflow_s_schema():
    jsonschema.validate(
        get_provider_info(), json.loads((files("airflow") / "provider_info.schema.json").read_text())
    )


def test_the_salesforce_type_is_left_to_the_official_provider(tmp_path, monkeypatch):
    assert connection_types() == ["sharefile", "ade_notify", "salesforce", "gsheets"]
    installed = tmp_path / "apache_airflow_providers_salesforce-5.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: apache-airflow-providers-salesforce\nVersion: 5.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert connection_types() == ["sharefile", "ade_notify", "gsheets"]


@pytest.mark.parametrize(
    "name",
    [
        name
        for form in get_provider_info()["connection-types"]
        for name, field in form["conn-fields"].items()
        if field["schema"].get("format") in ("password", "multiline")
    ],
)
def test_airflow_masks_each_secret_field_by_its_name(name):
    assert any(mark in name for mark in DEFAULT_SENSITIVE_FIELDS)
