import datetime as dt
from decimal import Decimal

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.exceptions import ConfigurationError

STANDARD = Syntax()
SNOWFLAKE = Syntax(
    backslash_escapes=True, nested_comments=False, line_comment=r"(?:--|//)[^\r\n]*", dollar_tag=""
)
TRICKY = st.text(alphabet="'\"\\;:-/*$ \nxEé")


@pytest.mark.parametrize(
    ("syntax", "statement"),
    [
        (STANDARD, "SELECT ':x;', \":x;\", 'a'':x;', E'\\':x;', date'\\'"),
        (STANDARD, "SELECT /* /* ; */ :x; */ 1 -- :x;\n + 1"),
        (STANDARD, "DO $a$ :x; $$ ; $a$"),
        (STANDARD, "SELECT a::x, b[1:x], c$d$, :xx, :other"),
        (STANDARD, "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)"),
        (SNOWFLAKE, "SELECT v:x, \"v\":x, $1:x, f(v):x, '\\';:x' // :x;\n FROM t"),
        (SNOWFLAKE, "PUT file:///tmp/*.csv @stage"),
    ],
)
def test_a_statement_is_left_whole(syntax, statement):
    assert syntax.bind(statement, {"x": 1}) == statement
    assert syntax.split(f";{statement}; /* ; */ ; SELECT 2 -- end") == [statement, "SELECT 2"]


@given(st.sampled_from([STANDARD, SNOWFLAKE]), TRICKY)
def test_any_text_is_one_string_and_any_sql_is_kept(syntax, text):
    literal = syntax.literal(text)
    assert list(syntax.tokens(f"{literal};")) == [("string", literal), ("mark", ";")]
    assert "".join(piece for _, piece in syntax.tokens(text)) == text


@given(
    TRICKY
    | st.integers(-(2**63), 2**63)
    | st.booleans()
    | st.binary()
    | st.dates()
    | st.datetimes()
    | st.decimals(-1000, 1000, places=5)
    | st.sampled_from([None, float("inf"), 1e300, Decimal("1E+3"), dt.time(1, 2), dt.timedelta(hours=-1)])
)
def test_a_bound_value_reads_back(value):
    assert duckdb.sql(STANDARD.bind("SELECT :v", {"v": value})).fetchall() == [(value,)]


@pytest.mark.parametrize("parameters", [{"v": object()}, {"v": "a\0"}, ["a"]])
def test_what_cannot_be_bound_is_refused(parameters):
    with pytest.raises(ConfigurationError):
        STANDARD.bind("SELECT :v", parameters)


@given(TRICKY, TRICKY, st.sampled_from("'\""))
def test_no_quoted_value_survives_in_a_message(before, after, quote):
    value = f"{before}Zebulon{after}"
    failure = Failure("Error", "42601", f"syntax error at or near {quote}{value}{quote}")
    message = str(failure.scrubbed("db", f"SELECT a {STANDARD.literal(value)}", STANDARD))
    assert "syntax error at or near (withheld)" in message
    assert "Zebulon" not in message
