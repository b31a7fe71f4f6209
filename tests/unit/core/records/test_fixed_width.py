import pytest

from airflow_provider_edu.exceptions import ConfigurationError, ReadError

pytestmark = pytest.mark.usefixtures("any_block_size")

TEXT = "\ufeff007xZoë  12\r\n008xAl   9\r\n\r\n009x\r\n"
LAYOUT = [("ID", 0, 3), ("name", 4, 9), ("score", 9, 11)]
EXPECTED = {"id": ["007", "008", "009"], "name": ["Zoë", "Al", None], "score": [12, 9, None]}


def test_gaps_short_lines_and_no_header(columns_of):
    assert columns_of(TEXT, layout=LAYOUT) == EXPECTED


def test_a_header_line_can_be_passed_over(columns_of):
    assert columns_of("ID  NAME SCORE\n" + TEXT[1:], layout=LAYOUT, header_row=1) == EXPECTED


@pytest.mark.parametrize(
    "layout",
    [
        "start_index,end_index,column_name\n0,3,id\n4,9,name\n9,11,score\n",
        "Field Name;Start;End\nid;1;3\nname;5;9\nscore;10;11\n",
        "name,start,end,length\nid,1,3,3\nname,5,9,5\nscore,10,11,2\n",
        "name,start,length\nid,1,3\nname,5,5\nscore,10,2\n",
    ],
)
def test_a_layout_as_vendors_publish_it(columns_of, saved, layout):
    assert columns_of(TEXT, layout=saved(layout, "layout.csv").path) == EXPECTED


@pytest.mark.parametrize("fields", ["a,1,4\nb,4,9\n", "a,0,2\nb,3,5\nc,6,11\n"])
def test_a_layout_that_could_count_either_way_is_refused(columns_of, saved, fields):
    with pytest.raises(ReadError, match="included or not"):
        columns_of(TEXT, layout=saved(f"name,start,end\n{fields}", "layout.csv"))


def test_text_past_the_layout_is_not_dropped(columns_of):
    with pytest.raises(ReadError, match=r"line 5: .*past position 11"):
        columns_of(TEXT + "010xBo   123\n", layout=LAYOUT)


@pytest.mark.parametrize("layout", [[], [("a", 3, 3)], [("a", "0", "1")], [("a", 1)]])
def test_a_senseless_layout_is_refused(columns_of, layout):
    with pytest.raises(ConfigurationError, match="layout"):
        columns_of(TEXT, layout=layout)
