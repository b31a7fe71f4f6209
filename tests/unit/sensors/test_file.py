import os
import time
from datetime import UTC, datetime

import pytest

from airflow_provider_edu.exceptions import AccessDeniedError, ConfigurationError
from airflow_provider_edu.sensors.file import FileSensor


def sensor(file, **options):
    return FileSensor(task_id="wait", file=file, **{"unchanged_for": 0, **options})


@pytest.fixture(params=["UTC", "Pacific/Auckland", "America/Los_Angeles"])
def any_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("store", ["sftp", "ftp"])
@pytest.mark.usefixtures("any_zone")
def test_only_the_last_of_four_files_is_new(request, store):
    place, noon = request.getfixturevalue(store), datetime(2026, 9, 1, 12, tzinfo=UTC)
    for name, seconds in zip("abcd", (-60, -60, -1, 60), strict=True):
        os.utime(place.put(f"{name}.csv", name), (noon.timestamp() + seconds,) * 2)
    for newer_than in (noon, "2026-09-01T08:00:00-04:00", "2026-09-01 12:00"):
        assert sensor(place.file("*.csv"), newer_than=newer_than).poke({}).xcom_value == [place.file("d.csv")]


def test_it_waits_for_enough_files(disk):
    waiting = sensor(disk.file("*.csv", delimiter="|"), min_count=2)
    disk.put("a.csv", "a")
    disk.put("b.txt", "b")
    disk.put("._a.csv", "what macOS leaves")
    assert not waiting.poke({})
    disk.put("b.csv", "b")
    assert waiting.poke({}).xcom_value == [disk.file(name, delimiter="|") for name in ("a.csv", "b.csv")]


def test_a_growing_file_waits_whatever_its_time_says(disk, monkeypatch):
    now = time.time()
    monkeypatch.setattr("airflow_provider_edu.core.arrivals.time", type("Clock", (), {"time": lambda: now}))
    waiting = sensor(disk.file(), unchanged_for=60)
    disk.put("done.csv", "a")
    for content in ("a", "ab", "abc"):
        os.utime(disk.put("growing.csv", content), (0, 0))
        assert not waiting.poke({})
        now += 100
    assert len(waiting.poke({}).xcom_value) == 2


def test_denial_and_a_bad_time_fail(sftp):
    sftp.server.denied = ("/in",)
    with pytest.raises(AccessDeniedError):
        sensor(sftp.file("in/")).poke({})
    with pytest.raises(ConfigurationError, match="newer_than must be a time"):
        sensor(sftp.file(), newer_than="yesterday").poke({})
