import logging
import socket

import httpx
import pytest

from airflow_provider_edu import exceptions as errors
from airflow_provider_edu.hooks.http import check_status, json_of, new_client, requesting
from tests.fakes.http import FakeServer, Response


class Redirecting(FakeServer):
    def respond(self, request):
        return Response(302, "<html>", {"Location": "/next?token=marker"})


@pytest.fixture(scope="module")
def server():
    with Redirecting() as fake:
        yield fake


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (302, errors.ServiceError),
        (400, errors.ServiceError),
        (401, errors.LoginError),
        (403, errors.AccessDeniedError),
        (404, errors.NotFoundError),
        (409, errors.AlreadyExistsError),
        (429, errors.TransientError),
        (503, errors.TransientError),
    ],
)
def test_a_status_becomes_its_error(status, error):
    with pytest.raises(error, match=f"Reading: HTTP {status} .*Why") as raised:
        check_status(httpx.Response(status), "Reading", "Why")
    assert isinstance(raised.value, errors.TransientError) == (error is errors.TransientError)


def test_a_busy_server_says_how_long_to_wait():
    with pytest.raises(errors.TransientError) as raised:
        check_status(httpx.Response(429, headers={"Retry-After": "7"}), "Reading")
    assert raised.value.retry_after == 7


def test_only_our_requests_are_kept_from_the_log(server, caplog):
    for name in ("httpx", "httpcore"):
        caplog.set_level(logging.DEBUG, name)
    with new_client() as client:
        with requesting("Reading"):
            response = client.get(f"{server.url}/?token=marker")
        assert "marker" not in caplog.text
        client.get(f"{server.url}/?token=marker")
        assert "marker" in caplog.text
    with pytest.raises(errors.ServiceError, match="not JSON"):
        json_of(response, "Reading")


def test_a_dropped_connection_is_transient_and_names_no_url(server):
    server.drop()
    with pytest.raises(errors.TransientError) as raised, new_client() as client, requesting("Reading"):
        client.get(f"{server.url}/?token=marker")
    assert "marker" not in str(raised.value)
    assert raised.value.__suppress_context__


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr("airflow_provider_edu.hooks.retrying.TIMEOUT_SECONDS", 0.05)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(errors.TransientError, match="did not answer"),
        new_client() as client,
        requesting("Reading"),
    ):
        client.get(f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_an_address_without_a_scheme_is_refused():
    with pytest.raises(errors.ConfigurationError), new_client() as client, requesting("Reading"):
        client.get("/nowhere")
