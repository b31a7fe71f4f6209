import asyncio
import json

import pytest
from airflow.sdk.exceptions import AirflowSkipException, TaskDeferred

from airflow_provider_edu.exceptions import ConfigurationError, ServiceError
from airflow_provider_edu.sensors.ade_notify import AdeManifestSensor
from tests.fakes.ade_notify import source


def sensor(ids, **options):
    config = source(batch_from_file_path_regex=r"(\d+)")
    return AdeManifestSensor(task_id="wait", source=config, manifest_ids=ids, poke_interval=0.01, **options)


def manifests(ade, *states):
    return [ade.create("sis", "scores", ["a"], format="CSV", state=state) for state in states]


@pytest.mark.parametrize(
    ("states", "wanted", "reached"),
    [
        (["ARCHIVED", "NOTIFIED"], "ARCHIVED", False),
        (["ARCHIVED", "ARCHIVED"], "ARCHIVED", True),
        (["ARCHIVED", "NOTIFIED"], "NOTIFIED", True),
        (["OPEN"], "NOTIFIED", False),
    ],
)
def test_every_manifest_must_have_reached_the_state(ade, states, wanted, reached):
    assert sensor(manifests(ade, *states), state=wanted).poke({}) is reached


def test_bad_input(ade):
    with pytest.raises(ConfigurationError, match="NOTIFIED or ARCHIVED"):
        sensor(manifests(ade, "OPEN"), state="LOADED").poke({})
    with pytest.raises(ConfigurationError, match="output"):
        sensor("['a', 'b']").execute({})
    with pytest.raises(AirflowSkipException):
        sensor([]).execute({})


@pytest.mark.parametrize("outcome", ["ARCHIVED", "FAILED"])
def test_a_deferred_wait_outlasts_an_outage_and_ends_as_the_load_does(ade, outcome):
    task = sensor(manifests(ade, "NOTIFIED"), deferrable=True)
    with pytest.raises(TaskDeferred) as deferred:
        task.execute({})
    trigger = type(deferred.value.trigger)(**json.loads(json.dumps(deferred.value.trigger.serialize()[1])))
    ade.fail(503, times=8)
    ade.before = lambda request: len(ade.requests) > 11 and ade.move("NOTIFIED", outcome)

    async def events():
        return [event.payload async for event in trigger.run()]

    [event] = asyncio.run(events())
    assert len(ade.requests) == 12
    if outcome == "FAILED":
        with pytest.raises(ServiceError, match="is FAILED"):
            task.resume({}, event)
    else:
        assert task.resume({}, event) is None
