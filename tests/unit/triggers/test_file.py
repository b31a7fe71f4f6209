import asyncio
from contextlib import aclosing

import pytest

from airflow_provider_edu.triggers.file import FileTrigger, NewFileTrigger


class State(dict):
    """Stands in for Airflow's asset state store."""

    set = dict.__setitem__


def rebuilt(trigger, state=None):
    path, arguments = trigger.serialize()
    assert path == f"airflow_provider_edu.triggers.file.{type(trigger).__name__}"
    trigger = type(trigger)(**arguments)
    trigger.asset_state_store = state
    return trigger


def first_event(trigger):
    async def run():
        async with aclosing(rebuilt(trigger).run()) as events:
            return (await anext(events)).payload

    return asyncio.run(run())


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def collect(trigger, paths):
    async for event in trigger.run():
        paths.append(event.payload["path"])


def test_the_sensors_trigger_tells_the_files_or_the_error(sftp):
    sftp.put("in/a.csv", "a")
    trigger = FileTrigger(sftp.url("in/"), sftp.conn_id, unchanged_for=0.05)
    assert first_event(trigger) == {"paths": [sftp.url("in/a.csv")]}
    sftp.server.denied = ("/in",)
    assert first_event(trigger) == {"error": "sftp:///in/: permission denied"}


def test_each_file_fires_once_across_a_restart_and_again_when_it_changes(disk):
    trigger, state, paths = NewFileTrigger(disk.file(), unchanged_for=0.02, poke_interval=0.01), State(), []

    async def watch_for(count):
        before = dict(state)
        watching = asyncio.create_task(collect(rebuilt(trigger, state), paths))
        await until(lambda: len(paths) >= count and state != before)
        await asyncio.sleep(0.1)
        watching.cancel()

    disk.put("a.csv", "a")
    disk.put("b.csv", "b")
    asyncio.run(watch_for(2))
    disk.put("b.csv", "changed")
    disk.put("c.csv", "c")
    asyncio.run(watch_for(4))
    assert paths == [disk.url(f"{name}.csv") for name in "abbc"]


@pytest.mark.timeout(60)
def test_a_watcher_does_not_repeat_a_refused_login_until_the_connection_is_edited(sftp, add_connection):
    sftp.put("a.csv", "a")
    add_connection(sftp.conn_id, **sftp.fields | {"password": "wrong"})
    trigger, paths = NewFileTrigger(sftp.file(), unchanged_for=0, poke_interval=0.01), []

    async def scenario():
        watching = asyncio.create_task(collect(rebuilt(trigger, State()), paths))
        await until(lambda: sftp.server.counts["logins"])
        await asyncio.sleep(0.5)
        assert sftp.server.counts["logins"] == 1
        add_connection(sftp.conn_id, **sftp.fields)
        await until(lambda: paths)
        watching.cancel()

    asyncio.run(scenario())
    assert paths == [sftp.url("a.csv")]
