import pytest

from airflow_provider_edu.callables.snowflake import snowflake_to_disk
from airflow_provider_edu.exceptions import WarehouseError

QUERY = """SELECT 1 AS id, 'a|"b''' AS "Said", '' AS blank, CAST(NULL AS TEXT) AS gone"""


def test_a_query_becomes_a_file_which_a_failure_leaves_whole(snowflake_conn, tmp_path):
    path = tmp_path / "out.txt"
    assert snowflake_to_disk(snowflake_conn, QUERY, str(path), ds="x") == str(path)
    assert path.read_text() == '"id","said","blank","gone"\n1,"a|""b\'","",\n'

    snowflake_to_disk(snowflake_conn, QUERY, str(path), sep="|", quote_char="'", lower_header=False)
    with pytest.raises(WarehouseError):
        snowflake_to_disk(snowflake_conn, "SELECT * FROM missing", str(path))
    assert path.read_text() == "'ID'|'Said'|'BLANK'|'GONE'\n1|'a|\"b'''|''|\n"
