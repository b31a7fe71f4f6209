import time
from email.utils import formatdate

import pytest

from airflow_provider_edu.exceptions import LoginError, TransientError
from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.retrying import BusyError, retry


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(retrying, "time", type("Clock", (), {"sleep": slept.append, "time": time.time}))
    return slept


def failing(*errors):
    left = list(errors)

    def work():
        if left:
            raise left.pop(0)
        return "done"

    return work


def test_waits_grow_and_end_and_nested_calls_do_not_multiply_them(waits):
    work = failing(*(TransientError("dropped") for _ in range(100)))
    with pytest.raises(TransientError):
        retry(lambda: retry(work))
    assert len(waits) == retrying.ATTEMPTS - 1
    assert waits == sorted(waits)


def test_a_refused_login_is_not_repeated(waits):
    with pytest.raises(LoginError):
        retry(failing(LoginError("refused")))
    assert waits == []


def test_retry_after_is_honoured_as_seconds_or_as_a_date(waits):
    later = formatdate(time.time() + 300, usegmt=True)
    assert retry(failing(BusyError("", "90"), BusyError("", later), BusyError("", "soon"))) == "done"
    assert waits[0] == 90
    assert 200 < waits[1] <= 300
    assert waits[2] <= 4


def test_a_wait_of_hours_is_left_to_the_task(waits):
    with pytest.raises(BusyError):
        retry(failing(BusyError("", 86_400)))
    assert waits == []


def test_a_time_limit_replaces_the_count(waits):
    with pytest.raises(TransientError):
        retry(failing(*(TransientError("") for _ in range(100))), max_seconds=600)
    assert 540 < sum(waits) <= 600
