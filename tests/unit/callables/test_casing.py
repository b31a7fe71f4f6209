import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.callables.casing import record_to_snake_case, snake_case


@pytest.mark.parametrize(
    ("given_key", "key"),
    [
        ("StudentID", "student_id"),
        ("HTTPCode", "http_code"),
        ("Last - Name", "last_name"),
        ("Grade3Score", "grade3_score"),
        (" A__b ", "_a_b_"),
        ("Literacy+/Picture (%)", "literacy+/_picture_(%)"),
    ],
)
def test_snake_case(given_key, key):
    assert snake_case(given_key) == key


@given(st.text("aB1 _-/"))
def test_a_key_in_snake_case_stays(text):
    assert snake_case(snake_case(text)) == snake_case(text)


def test_records():
    assert record_to_snake_case({"StudentID": 1, 2: 3}) == {"student_id": 1, "2": 3}
    with pytest.raises(KeyError, match="student_id"):
        record_to_snake_case({"StudentID": 1, "student id": 2})
