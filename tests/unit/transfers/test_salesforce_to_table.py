from datetime import date, time, timedelta

import pytest
from airflow.sdk.exceptions import TaskDeferred

from airflow_provider_edu import Table
from airflow_provider_edu.core import read
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.exceptions import CheckError, ServiceError
from airflow_provider_edu.transfers.salesforce_to_table import SalesforceToTableOperator


@pytest.fixture
def contacts(salesforce):
    """Two records from the day before."""
    contacts = salesforce.add_object("Contact", Name="string", Grade__c="picklist")
    contacts.insert(Name="Ada", Grade__c="09")
    contacts.insert(Name="Bo")
    salesforce.advance(days=1)
    return contacts


class Synced:
    def __init__(self, salesforce, conn_id):
        self.salesforce, self.table = salesforce, Table("contacts", conn_id)

    def operator(self, **options):
        return SalesforceToTableOperator(task_id="t", object_type="Contact", table=self.table, **options)

    def run(self, **options):
        """Sync, let a day pass, and return how many records were fetched."""
        assert self.operator(**options).execute({}) == self.table
        self.salesforce.advance(days=1)
        return len([*self.salesforce.jobs.values()][-1].rows) if self.salesforce.jobs else None

    def rows(self, *columns):
        return [
            tuple(row.values())
            for row in read(self.table).read_all().sort_by("id").select(columns).to_pylist()
        ]

    def execute(self, statement):
        with open_warehouse(self.table.conn_id) as warehouse:
            warehouse.execute(statement.format(warehouse.identifier(self.table)))


@pytest.fixture
def everywhere(salesforce, contacts, warehouse_conn):
    return Synced(salesforce, warehouse_conn)


@pytest.fixture
def synced(salesforce, contacts, duckdb_conn):
    return Synced(salesforce, duckdb_conn)


def test_changes_deletions_and_new_fields_reach_every_warehouse(everywhere, contacts):
    assert everywhere.run() == 2
    ada, bo = contacts.records
    contacts.update(ada, Name="Ada, whose name is now much longer", Grade__c=None)
    contacts.insert(Name="Cy", Grade__c="01")
    assert everywhere.run() == 2
    contacts.update(bo, IsDeleted=True)
    everywhere.run()
    assert everywhere.rows("name", "grade__c", "isdeleted") == [
        (ada["Name"], None, False),
        ("Bo", None, True),
        ("Cy", "01", False),
    ]
    assert everywhere.run() == 1  # Bo, who changed within the hour before the last query
    assert everywhere.run() == 0

    # A new field has values in records that haven't changed, and one that is hidden keeps its column.
    new = {"date": date(2010, 5, 4), "time": time(8, 15), "currency": 0.125, "int": 2**40}
    for kind, value in new.items():
        contacts.add_field(f"{kind}__c", kind)
        ada[f"{kind}__c"] = value
    del contacts.fields["name"]
    assert everywhere.run() == 3
    assert everywhere.rows("name", *(f"{kind}__c" for kind in new))[0] == (ada["Name"], *new.values())


@pytest.mark.parametrize("bulk", [True, False])
def test_a_record_that_shows_late_is_picked_up_and_none_is_doubled(synced, contacts, salesforce, bulk):
    contacts.bulk, started = bulk, salesforce.now
    contacts.insert(Name="Cy")
    synced.run()
    contacts.insert(Name="Late", SystemModstamp=started - timedelta(minutes=59))
    synced.run()
    assert synced.rows("name") == [("Ada",), ("Bo",), ("Cy",), ("Late",)]


def test_the_cursor_moves_only_with_a_commit(synced, contacts, salesforce):
    synced.run()
    contacts.update(contacts.records[0], Name="Changed")
    contacts.insert(Name="Cy")
    salesforce.advance(days=1)
    salesforce.lose_rows = 1
    with pytest.raises(ServiceError):
        synced.run()
    assert synced.rows("name") == [("Ada",), ("Bo",)]
    salesforce.lose_rows = 0
    assert synced.run() == 2
    assert synced.rows("name") == [("Changed",), ("Bo",), ("Cy",)]


@pytest.mark.parametrize("loss", ["DROP TABLE {}", "DELETE FROM {}", "ALTER TABLE {} DROP COLUMN name"])
def test_a_table_that_lost_its_rows_or_a_column_is_filled_again(synced, loss):
    synced.run()
    synced.execute(loss)
    synced.run()
    assert synced.rows("name") == [("Ada",), ("Bo",)]


def test_changes_alone_never_go_into_a_table_emptied_meanwhile(synced, salesforce):
    synced.run()
    salesforce.polls_needed = 1
    with pytest.raises(TaskDeferred) as deferred:
        synced.run(deferrable=True)
    synced.execute("DELETE FROM {}")
    with pytest.raises(CheckError, match="emptied or replaced"):
        synced.operator().execute_complete({}, **deferred.value.kwargs)


def test_a_slow_run_does_not_undo_a_later_one(synced, contacts, salesforce):
    salesforce.polls_needed = 1
    with pytest.raises(TaskDeferred) as slow:
        synced.run(deferrable=True)
    salesforce.polls_needed = 0
    contacts.update(contacts.records[0], Name="Changed")
    synced.run()
    synced.operator().execute_complete({}, **slow.value.kwargs)
    assert synced.rows("name") == [("Changed",), ("Bo",)]


def test_chosen_fields_come_with_those_that_a_merge_needs(synced):
    assert [synced.run(sf_fields=["name"]) for _ in range(2)] == [2, 0]
    assert read(synced.table).schema.names == ["id", "name", "isdeleted", "systemmodstamp"]


def test_an_object_without_a_stamp_is_read_whole(synced, contacts):
    del contacts.fields["systemmodstamp"]
    assert [synced.run(), synced.run()] == [2, 2]
    assert synced.rows("name") == [("Ada",), ("Bo",)]


def test_an_empty_object_gets_its_table(synced, contacts):
    contacts.records.clear()
    synced.run()
    assert synced.rows("name", "grade__c") == []
