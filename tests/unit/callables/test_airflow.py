from types import SimpleNamespace

import jinja2
import pytest
from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.callables.airflow import skip_if_not_in_params_list, xcom_pull_template
from airflow_provider_edu.exceptions import ConfigurationError


@pytest.mark.parametrize(
    ("tasks", "ids"),
    [("a", "a"), (BaseOperator(task_id="a"), "a"), (["a", BaseOperator(task_id="b")], ["a", "b"])],
)
def test_xcom_pull_template(tasks, ids):
    ti = SimpleNamespace(xcom_pull=lambda task_ids, key: (task_ids, key))
    assert jinja2.Template(xcom_pull_template(tasks, key="it's")).render(ti=ti) == str((ids, "it's"))


@pytest.mark.parametrize(("chosen", "other"), [(["255901"], "0255901"), ("255901", "2559"), ([255901], "")])
def test_only_a_listed_value_runs(chosen, other):
    skip_if_not_in_params_list("tenants", 255901, params={"tenants": chosen})
    with pytest.raises(AirflowSkipException):
        skip_if_not_in_params_list("tenants", other, params={"tenants": chosen})


def test_an_undefined_param_is_an_error():
    with pytest.raises(ConfigurationError, match="no param 'tenants'"):
        skip_if_not_in_params_list("tenants", "a", params={})
