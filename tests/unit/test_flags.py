from datetime import UTC, datetime

import pytest

from airflow_provider_edu._flags import as_texts, as_time
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.operators.dbt import DbtRunOperator


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        *((blank, []) for blank in (None, "", "None", "[]", ())),
        ("007", ["007"]),
        ("[final].csv", ["[final].csv"]),
        (str(["a b", "it's"]), ["a b", "it's"]),
        ((2027, "None"), ["2027", "None"]),
    ],
)
def test_a_list_survives_a_template(value, texts):
    assert as_texts(value, "names") == texts


def test_a_time_survives_a_template():
    assert as_time("2027-01-02 02:00:00+02:00", "since") == datetime(2027, 1, 2, tzinfo=UTC)
    assert as_time("None", "since") is as_time("", "since") is None


@pytest.mark.parametrize("read", [as_texts, as_time])
def test_nonsense_names_its_argument(read):
    with pytest.raises(ConfigurationError, match="since"):
        read("['a", "since")


def test_dbt_gets_the_models_of_a_templated_list():
    task = DbtRunOperator(task_id="run", exclude=str(["a", "b"]))
    assert task.words() == ["--exclude", "a b"]
