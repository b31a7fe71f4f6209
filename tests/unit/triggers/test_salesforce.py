import asyncio
from pkgutil import resolve_name

import pytest

from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.salesforce import SalesforceHook
from airflow_provider_edu.triggers.salesforce import SalesforceJobTrigger


@pytest.fixture
def trigger(salesforce):
    salesforce.add_object("Contact")
    salesforce.polls_needed = 2
    job_id = SalesforceHook().start_job("SELECT Id FROM Contact")
    path, arguments = SalesforceJobTrigger(salesforce.conn_id, job_id, 0.01).serialize()
    return resolve_name(path)(**arguments)


@pytest.mark.parametrize("outcome", ["JobComplete", "Failed"])
def test_it_fires_when_the_job_ends(salesforce, trigger, outcome):
    async def events():
        return [event.payload async for event in trigger.run()]

    salesforce.job_outcome = outcome
    assert asyncio.run(events()) == [{"job_id": trigger.job_id, "state": outcome}]


def test_a_kill_aborts_the_job(salesforce, trigger):
    asyncio.run(trigger.on_kill())
    assert salesforce.jobs[trigger.job_id].state == "Aborted"


def test_it_outlasts_an_outage(salesforce, trigger, quick_retries):
    async def states():
        return [event.payload["state"] async for event in trigger.run()]

    salesforce.fail(503, when="jobs/query", times=retrying.ATTEMPTS + 1)
    assert asyncio.run(states()) == ["JobComplete"]
