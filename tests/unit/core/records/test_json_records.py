import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core import read
from airflow_provider_edu.exceptions import ReadError

pytestmark = pytest.mark.usefixtures("any_block_size")

RECORDS = [
    {"id": "1", "n": 1, "who": {"name": ' Zoë "Z" }\\', "born": "2015-01-02"}, "tags": [1, {"a": "]"}]},
    {"id": "2", "n": 2.5, "who": None, "late": True},
    {"id": "", "n": None},
]
EXPECTED = {
    "id": ["1", "2", ""],
    "n": [1.0, 2.5, None],
    "who_name": [' Zoë "Z" }\\', None, None],
    "who_born": [date(2015, 1, 2), None, None],
    "tags": [[1, {"a": "]"}], None, None],
    "late": [None, True, None],
}
SAME = {
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "blank lines.NDJSON": "\ufeff"
    + "".join(f"{json.dumps(each, ensure_ascii=False)}\r\n\r\n" for each in RECORDS),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS),
    "array.jsonl": json.dumps(RECORDS),
    "indented.json": "\n" + json.dumps(RECORDS, indent=2) + "\n",
    "indented.jsonl": "\n".join(json.dumps(each, indent=2) for each in RECORDS),
}


@pytest.mark.parametrize("name", SAME)
def test_any_arrangement_reads_the_same(columns_of, name):
    found = columns_of(SAME[name], name)
    found["tags"] = [tags and json.loads(tags) for tags in found["tags"]]

    assert found == EXPECTED


def test_nested_objects_can_stay_json_or_take_another_separator(saved):
    file = saved('{"a": {"b": 1}}', "a.json")

    assert read(file, normalize_sep=None).read_all().to_pydict() == {"a": ['{"b": 1}']}
    assert read(file, normalize_sep="__").read_all().to_pydict() == {"a__b": [1]}


def test_values_that_no_type_holds_are_text_as_written(columns_of):
    text = '{"big": 1, "mixed": 1}\n{"big": 123456789012345678901234, "mixed": "x"}\n'

    assert columns_of(text, "a.jsonl") == {"big": ["1", "123456789012345678901234"], "mixed": ["1", "x"]}


def test_keys_that_collide_both_load(columns_of):
    text = '{"% a": 1}\n' * 3 + '{"a": 2, "b": {"c": 3}, "b_c": 4}\n'

    found = columns_of(text, "a.jsonl")

    assert (found["a_2"], found["a"]) == ([1, 1, 1, None], [None, None, None, 2])
    assert {found["b_c"][-1], found["b_c_2"][-1]} == {3, 4}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": "MARKER\n{"a": 2}\n', "not valid JSON"),
        ("a.jsonl", '{"a": 1}\n["MARKER"]\n', "not a JSON object"),
        ("a.jsonl", '{"a": 1}\n{"a": "MARKER", "a": 2}\n', "key twice"),
        ("a.jsonl", '{"a": 1}\n{"b": {"a": "MARKER", "a": 2}}\n', "key twice"),
        ("a.jsonl", '{"a": 1}\n{"a": ' + "[" * 101 + "]" * 101 + "}", "100 levels"),
        ("a.jsonl", '{"a": 1}\n{"a": ' + "[" * 5000 + "]" * 5000 + "}", "100 levels"),
        ("a.json", '[{"a": 1},\n{"a": ' + "[" * 5000, "100 levels"),
        ("a.json", '[{"a": 1},\n{"a": "MARKER"', "cut short"),
        ("a.json", '[{"a": 1},\n"MARKER", {"a": 2}]', "not all objects"),
        ("a.json", '[{"a": 1},\n{"a": "MARKER\nx"}]', "not valid JSON"),
        ("a.json", '[{"a": 1},\n{"a": MARKER}]', "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_record_names_its_line(columns_of, name, text, cause):
    with pytest.raises(ReadError, match=cause) as raised:
        columns_of(text, name)

    assert raised.value.line == 2
    assert "MARKER" not in str(raised.value)


@given(
    st.lists(st.fixed_dictionaries({"t": st.text(), "n": st.integers(-(2**63), 2**63 - 1)}), min_size=1),
    st.booleans(),
)
def test_agrees_with_the_standard_library(saved, records, is_ascii):
    file = saved(json.dumps(records, ensure_ascii=is_ascii), "a.json", types={"t": "text"})

    assert read(file).read_all().to_pylist() == records


def test_an_api_s_wrapper_is_not_taken_for_one_row(columns_of):
    page = '{"count": 2, "students": [{"id": "007"}, {"id": "008", "n": 1.5}]}'
    for text in (page, '{"students": []}'):
        with pytest.raises(ReadError, match="set record_key to 'students'"):
            columns_of(text, "a.json")
    with pytest.raises(ReadError, match="'count' names no array"):
        columns_of(page, "a.json", record_key="count")

    assert columns_of(page, "a.json", record_key="students") == {"id": ["007", "008"], "n": [None, 1.5]}
    assert columns_of(f"{page}\n{page}", "a.jsonl", record_key="students")["id"] == ["007", "008"] * 2
    assert columns_of(page, "a.json", record_key="")["count"] == [2]
    assert columns_of('{"id": 1, "tags": []}', "a.json")["id"] == [1]
    assert columns_of(f"[{page}]", "a.json")["count"] == [2]
