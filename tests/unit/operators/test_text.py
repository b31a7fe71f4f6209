import importlib
import pkgutil

from airflow.sdk import DAG, BaseOperator

import airflow_provider_edu
from airflow_provider_edu import File
from airflow_provider_edu.operators.text import TextOperator
from airflow_provider_edu.sensors.file import FileSensor
from airflow_provider_edu.transfers.gsheets import GSheetsToFileOperator


def test_every_operator_with_templates_renders_text():
    faces = tuple(f"airflow_provider_edu.{name}." for name in ("operators", "transfers", "sensors", "dags"))
    found = pkgutil.walk_packages(airflow_provider_edu.__path__, "airflow_provider_edu.")
    operators = {
        kind
        for module in found
        if module.name.startswith(faces)
        for kind in vars(importlib.import_module(module.name)).values()
        if isinstance(kind, type) and issubclass(kind, BaseOperator) and kind.__module__ == module.name
    }
    assert FileSensor in operators
    assert [kind for kind in operators if kind.template_fields and not issubclass(kind, TextOperator)] == []


def test_numbers_stay_text_in_the_native_environment_that_a_worker_passes():
    with DAG("native", render_template_as_native_obj=True) as dag:
        tasks = [
            FileSensor(file=File("{{ tenant }}")),
            GSheetsToFileOperator(task_id="sheet", spreadsheet="x", file=File("{{ tenant }}")),
        ]
    for task in tasks:
        task.render_template_fields({"tenant": 255901}, dag.get_template_env())
        assert task.file.path == "255901"
