from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core.salesforce.soql import select, selection
from airflow_provider_edu.exceptions import ConfigurationError

NAMES = st.from_regex(r"[A-E][a-z0-9]{0,6}__c", fullmatch=True)


@pytest.mark.parametrize(
    ("soql", "paths"),
    [
        ("select id,\n  account.name\nfrom Contact", ["id", "account.name"]),
        ("SELECT c.Id, Contact.Name, c.Account.Name FROM Contact c", ["Id", "Name", "Account.Name"]),
        ("SELECT Id, (SELECT Id FROM Cases WHERE Subject = ') \\' FROM X, ') FROM Contact", ["Id"]),
        ("SELECT Grade__c, COUNT(Id) n, FORMAT(MAX(Birthdate)) FROM Contact GROUP BY Grade__c", ["Grade__c"]),
        (
            "SELECT Id, TYPEOF Owner WHEN User THEN Email, Phone, Fax ELSE Name END, Name FROM Contact",
            ["Id", "Name"],
        ),
        ("SELECT Id FROM Contact WHERE Id IN (SELECT ContactId FROM Case)", ["Id"]),
    ],
)
def test_the_object_and_its_plain_fields_are_found(soql, paths):
    found = selection(soql)
    assert (found.object_name, found.paths) == ("Contact", paths)


@given(NAMES, st.lists(NAMES, min_size=1))
def test_what_we_write_reads_back(name, fields):
    found = selection(select(name, fields, ("SystemModstamp", datetime(2026, 1, 1))))
    assert (found.object_name, found.paths) == (name, fields)


@given(st.lists(st.sampled_from(["SELECT", "FROM", "(", ")", "'", "\\", ",", "a", ".", "TYPEOF"])))
def test_any_text_is_read_or_refused(words):
    try:
        assert selection(" ".join(words)).object_name in " ".join(words)
    except ConfigurationError as error:
        assert "SELECT <fields> FROM <object>" in str(error)  # noqa: PT017


def test_a_query_past_the_limit_is_refused():
    with pytest.raises(ConfigurationError, match="100,000"):
        selection("(" * 100_001)


def test_a_time_is_written_in_utc():
    since = datetime(2026, 3, 1, 2, tzinfo=timezone(timedelta(hours=-6)))
    assert select("Case", ["Id"], ("CreatedDate", since)).endswith(
        "WHERE CreatedDate >= 2026-03-01T08:00:00Z"
    )
