from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_edu import Table
from airflow_provider_edu.core import load
from airflow_provider_edu.core.checks import check_columns, check_table
from airflow_provider_edu.exceptions import CheckError, ConfigurationError

ROWS = pa.table(
    {
        "id": [1, 2, 2, None],
        "score": [Decimal("0.1"), Decimal("95.5"), None, None],
        "born": [date(2011, 3, 4)] * 4,
        "name": ["Marker", "b", "c", "d"],
    }
)


def check_everything(dataset):
    check_columns(
        dataset,
        {
            "id": {
                "null_check": {"equal_to": 1},
                "distinct_check": {"equal_to": 2},
                "unique_check": {"leq_to": 1},
            },
            "Score": {"min": {"geq_to": 0.1, "less_than": 1}, "max": {"equal_to": 100, "tolerance": 0.05}},
            "born": {"min": {"greater_than": "2011-03-03"}},
            "name": {"distinct_check": {"equal_to": 1, "partition_clause": "id = 1 OR id = 9 -- one"}},
        },
        partition_clause="id IS NULL OR id > 0",
    )
    check_table(
        dataset, {"all": {"check_statement": "COUNT(*) = 3"}, "each": {"check_statement": "id < 3"}}, "id > 0"
    )

    with pytest.raises(CheckError) as raised:
        check_columns(
            dataset, {"id": {"null_check": {"equal_to": 0}}, "born": {"max": {"less_than": "2000-01-01"}}}
        )
    assert "null_check of id is 1, not equal_to 0, max of born is not less_than 2000-01-01" in str(
        raised.value
    )
    assert "2011" not in str(raised.value)
    with pytest.raises(CheckError, match="it's low fails on 3 of 4 rows, none has no row"):
        check_table(
            dataset,
            {
                "it's low": {"check_statement": "id < 2"},
                "none": {"check_statement": "id > 0", "partition_clause": "id > 9"},
            },
        )


def test_checks_on_a_table(warehouse_conn):
    load(ROWS, Table("people", warehouse_conn))
    check_everything(Table("people", warehouse_conn))


def test_checks_on_a_frame():
    check_everything(ROWS)


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({}, "no check"),
        ({"id": {"mean": {"equal_to": 1}}}, "must be one of"),
        ({"id": {"min": {"equals": 1}}}, "one or more of"),
        ({"idd": {"min": {"equal_to": 1}}}, "no column idd"),
        ({"name": {"min": {"geq_to": 1}}}, "can't be compared"),
    ],
)
def test_a_check_that_cant_work_is_refused(mapping, words):
    with pytest.raises(ConfigurationError, match=words):
        check_columns(ROWS, mapping)


def test_a_32_bit_float_meets_the_bound_that_it_is_spelled_as():
    rates = pa.table({"v": pa.array([99.9], pa.float32())})
    check_columns(rates, {"v": {"max": {"leq_to": 99.9}}})
    with pytest.raises(CheckError, match="max of v"):
        check_columns(rates, {"v": {"max": {"less_than": 99.9}}})
