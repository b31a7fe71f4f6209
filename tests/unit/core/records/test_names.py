import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core.records.names import column_names


@pytest.mark.parametrize(
    ("headers", "names"),
    [
        ([" Student ID ", "StudentID", "Score (%)", "_id"], ["student_id", "studentid", "score", "_id"]),
        (
            ["Registered To\nTest", "504_Plan", "Año", "छात्र नाम"],
            ["registered_to_test", "_504_plan", "año", "छात्र_नाम"],
        ),
        (["a", "A", "a"], ["a", "a_2", "a_3"]),
        (["Student ID", "student_id"], ["student_id", "student_id_2"]),
        (["a", "a", "a_2"], ["a", "a_3", "a_2"]),
        (["a", "", "#"], ["a", "column_2", "column_3"]),
    ],
)
def test_names(headers, names):
    assert column_names(headers) == names


def test_headers_that_collide_keep_their_names_when_they_swap_places():
    assert column_names(["# Tested", "% Tested"]) == column_names(["% Tested", "# Tested"])[::-1]


def test_a_long_name_is_the_same_on_every_run():
    assert column_names(["x" * 70 + "a"], 63) == ["x" * 54 + "_6e42a575"]


@given(
    st.lists(st.text() | st.text("aA _2").map(lambda end: "é" * 40 + end), max_size=12),
    st.sampled_from([63, 127]),
)
def test_names_are_distinct_fit_and_are_their_own_names(headers, max_bytes):
    names = column_names(headers, max_bytes)

    assert len(set(names)) == len(headers)
    assert all(0 < len(name.encode()) <= max_bytes and not name[0].isdigit() for name in names)
    assert column_names(names, max_bytes) == names
