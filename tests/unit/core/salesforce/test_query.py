import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core.salesforce.fields import convert
from airflow_provider_edu.core.salesforce.query import SalesforceQuery
from airflow_provider_edu.exceptions import ConfigurationError, ReadError, ServiceError
from airflow_provider_edu.hooks.salesforce import SalesforceHook

pytestmark = pytest.mark.usefixtures("quick_retries")

FILLED = {
    "Name": ' 007, "Zoë"\r\n\0NA ',
    "Active__c": True,
    "Credits__c": 23,
    "Fee__c": 1.6e13,
    "Birthdate": date(1700, 1, 1),
    "Seen__c": datetime(2026, 3, 1, 8, 15, 2, 123_000, UTC),
    "Bell__c": time(8, 15, 2, 500_000),
}
TYPES = ["string", "boolean", "int", "currency", "date", "datetime", "time"]


@pytest.fixture(params=["bulk", "rest"])
def contacts(salesforce, request):
    contacts = salesforce.add_object("Contact", **dict(zip(FILLED, TYPES, strict=True)))
    contacts.bulk = request.param == "bulk"
    return contacts


def read(soql, **options):
    return SalesforceQuery(SalesforceHook(), soql, **options).read().read_all()


@pytest.mark.parametrize("unconfirmed", [False, True])
def test_values_get_the_types_of_their_fields(salesforce, contacts, unconfirmed):
    salesforce.compress = salesforce.reverse_columns = unconfirmed
    contacts.insert()
    contacts.insert(Name="")
    contacts.insert(**FILLED | {"Credits__c": Decimal("23.0"), "Fee__c": Decimal("1.6E13")})
    rows = read(f"SELECT {', '.join(FILLED).lower()} FROM contact")
    assert rows.column_names == list(FILLED)
    assert rows.to_pylist() == [dict.fromkeys(FILLED), dict.fromkeys(FILLED), FILLED]
    assert bool(salesforce.jobs) == contacts.bulk


def test_no_rows_still_have_columns(contacts):
    assert read("SELECT Id, Birthdate FROM Contact").schema == pa.schema(
        {"Id": pa.string(), "Birthdate": pa.date32()}
    )


def test_rows_of_one_null_or_very_long_value_count(contacts):
    names = [None, "é" * 1_600_000, None]
    for name in names:
        contacts.insert(Name=name)
    assert read("SELECT Name FROM Contact")["Name"].to_pylist() == names


def test_deleted_rows_come_on_request(contacts):
    contacts.insert()
    contacts.insert(IsDeleted=True)
    assert len(read("SELECT Id FROM Contact")) == 1
    assert read("SELECT IsDeleted FROM Contact", include_deleted=True)[0].to_pylist() == [False, True]


def test_a_parents_fields_are_typed_columns(salesforce, contacts):
    salesforce.add_object("Account", Opened__c="date")
    contacts.add_field("AccountId", "reference", relationshipName="Account", referenceTo=["Account"])
    contacts.insert()
    contacts.insert(Account={"Opened__c": date(1999, 9, 1)})
    assert read("SELECT c.account.opened__c FROM Contact c").to_pydict() == {
        "Account.Opened__c": [None, date(1999, 9, 1)]
    }


def test_a_number_that_a_float_would_round_fails_until_it_is_given_a_type(contacts):
    for fee in ("1", "2", "0.30000000000000004", "123456789012345679"):
        contacts.insert(Fee__c=Decimal(fee))
    with pytest.raises(ReadError, match=r"column 'Fee__c': the value in row 4 .* types=") as error:
        read("SELECT Fee__c FROM Contact")
    assert "12345" not in str(error.value)
    assert (
        read("SELECT Fee__c FROM Contact", types={"fee__c": "decimal(38,17)"})[0][3].as_py()
        == 123456789012345679
    )
    with pytest.raises(ConfigurationError, match="does not return: fees"):
        read("SELECT Fee__c FROM Contact", types={"Fees": "text"})


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:.16E}", "{:.17E}"]))
def test_any_spelling_of_a_double_is_that_double(number, spelling):
    assert (
        convert(pa.array([spelling.format(number)]), pa.field("n", pa.float64()), "", 1)[0].as_py() == number
    )


@pytest.mark.parametrize(
    ("text", "kind"), [("1.5", pa.int64()), ("1E30", pa.int64()), ("0.125", pa.decimal128(9, 2))]
)
def test_nothing_is_rounded_to_fit(text, kind):
    with pytest.raises(ReadError, match="row 2"):
        convert(pa.array(["1", text, "3"]), pa.field("n", kind), "", 1)


def test_missing_rows_fail_the_read(salesforce, contacts):
    for _ in range(4):
        contacts.insert()
    salesforce.lose_rows = 1
    with pytest.raises(ServiceError, match="found 4 rows, but 3 arrived"):
        read("SELECT Id FROM Contact")


def test_a_broken_page_and_an_ended_session_lose_and_double_nothing(salesforce, contacts):
    ids = [contacts.insert()["Id"] for _ in range(9)]
    rows = SalesforceQuery(SalesforceHook(), "SELECT Id FROM Contact").read()
    salesforce.cut_reply(when="/query/", times=3)
    salesforce.tokens.clear()
    assert rows.read_all()["Id"].to_pylist() == ids
    assert len(salesforce.logins) == 2


@pytest.mark.parametrize("outcome", ["Failed", "Aborted"])
def test_a_job_that_does_not_complete_is_an_error(salesforce, outcome):
    salesforce.add_object("Contact")
    salesforce.job_outcome = outcome
    with pytest.raises(ServiceError, match=f"ended as {outcome}"):
        read("SELECT Id FROM Contact")


def test_what_bulk_refuses_comes_through_rest(salesforce):
    accounts = salesforce.add_object("Account", Type="picklist", BillingAddress="address", Opened__c="date")
    address = {"city": "Zürich", "latitude": 47.37}
    accounts.insert(Type="01", BillingAddress=address, Contacts=[{"Name": name} for name in "abcde"])
    accounts.insert(Type="01")

    assert read("SELECT Type, COUNT(Id) FROM Account GROUP BY Type").to_pylist() == [
        {"Type": "01", "expr0": 2}
    ]
    assert read("SELECT FIELDS(STANDARD) FROM Account").schema.field("Opened__c").type == pa.date32()
    first, second = read("SELECT BillingAddress, (SELECT Name FROM Contacts) FROM Account").to_pylist()
    assert json.loads(first["BillingAddress"]) == address
    assert json.loads(first["Contacts"]) == [{"Name": name} for name in "abcde"]
    assert second == {"BillingAddress": None, "Contacts": None}
    with pytest.raises(ConfigurationError, match=r"COUNT\(Id\)"):
        read("SELECT COUNT() FROM Account")
    with pytest.raises(ServiceError, match="too long for the REST API"):
        read(f"SELECT BillingAddress FROM Account WHERE Type = '{'x' * 17_000}'")
