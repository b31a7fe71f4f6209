import logging

import boto3
import pytest
from botocore.config import Config

from airflow_provider_edu.exceptions import AccessDeniedError, LoginError, TransientError
from airflow_provider_edu.hooks.parameter_store import ParameterStore

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def store(ssm):
    options = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "aws_session_token": "MARKER-token"}
    once = Config(retries={"total_max_attempts": 1})
    return ParameterStore(lambda: boto3.client("ssm", config=once, **ssm.options, **options))


def test_every_page_is_followed_past_empty_ones(ssm, store):
    for number in range(25):
        ssm.put(f"a/{number}", str(number))
    ssm.put("ab/other", "x")

    def second_page(request):
        return request.json().get("NextToken") == "10"

    ssm.relay.fail(200, {"Parameters": [], "NextToken": "10"}, when=second_page, times=2)

    assert store.read(f"{ssm.root}/a") == {str(number): str(number) for number in range(25)}
    assert len(ssm.relay.requests) == 5
    assert {request.headers["X-Amz-Target"] for request in ssm.relay.requests} == {
        "AmazonSSM.GetParametersByPath"
    }


def test_throttling_and_dropped_connections_are_waited_out(ssm, store):
    ssm.put("a/key", "k")
    ssm.relay.fail(400, {"__type": "ThrottlingException"}, times=2)
    ssm.relay.fail(500, {"__type": "InternalServerError"})
    ssm.relay.drop()

    assert store.names(ssm.root) == [f"{ssm.root}/a/key"]


@pytest.mark.parametrize(
    ("code", "error", "requests"),
    [
        ("AccessDeniedException", AccessDeniedError, 1),
        ("InvalidSignatureException", LoginError, 1),
        ("ThrottlingException", TransientError, 6),
    ],
)
def test_a_refusal_is_never_an_empty_folder(ssm, store, code, error, requests):
    ssm.relay.fail(400, {"__type": code, "message": "no"}, times=100)

    with pytest.raises(error, match=f"{ssm.root} in Parameter Store: {code}"):
        store.read(ssm.root)
    assert len(ssm.relay.requests) == requests


def test_debug_logs_hold_no_value_and_no_token(ssm, store, caplog):
    ssm.put("secret", "MARKER-value")
    caplog.set_level(logging.DEBUG, "botocore")

    assert store.read(ssm.root) == {"secret": "MARKER-value"}
    assert "GetParametersByPath" in caplog.text
    assert "MARKER" not in caplog.text
