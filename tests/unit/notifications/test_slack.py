import asyncio
import html
import re
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.log import mask_secret
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_edu import example_dags
from airflow_provider_edu.dags import EACustomDAG
from airflow_provider_edu.exceptions import ReadError
from airflow_provider_edu.notifications.slack import (
    SlackDownloadFailureNotifier,
    SlackFailureNotifier,
    SlackFileFormatFailureNotifier,
    SlackInsertFailureNotifier,
    SlackMatchSpecFailureNotifier,
    SlackS3UploadFailureNotifier,
    SlackSlaMissNotifier,
    SlackSuccessNotifier,
    alert,
)
from tests.offline import free_port


def task_context(**more):
    ti = SimpleNamespace(dag_id="nightly", task_id="load", map_index=2, log_url="http://ui/log?a=1&b=2")
    run = SimpleNamespace(run_id="manual_1", logical_date=None, run_after=datetime(2027, 1, 2, 3, tzinfo=UTC))
    return {"ti": ti, "dag_run": run, **more}


def send_sync(notifier, context, **details):
    notifier("slack", **details)(context)


def send_async(notifier, context, **details):
    async def send():
        await notifier(slack_conn_id="slack", context=context, **details)

    asyncio.run(send())


both_ways = pytest.mark.parametrize("send", [send_sync, send_async])


@both_ways
@pytest.mark.parametrize(
    ("notifier", "headline", "details"),
    [
        (SlackFailureNotifier, "🔴 Task failed", {}),
        (SlackSuccessNotifier, "✔ Task succeeded", {}),
        (SlackSlaMissNotifier, "🆘 SLA missed", {}),
        (
            SlackDownloadFailureNotifier,
            "not download",
            {"remote_path": "/r", "local_path": "/l", "error": "e"},
        ),
        (SlackS3UploadFailureNotifier, "upload to S3", {"local_path": "/l", "file_key": "k", "error": "e"}),
        (SlackInsertFailureNotifier, "not insert", {"file_key": "k", "table": "t", "error": "e"}),
        (SlackMatchSpecFailureNotifier, "its spec", {"local_path": "/l", "error": "e"}),
        (
            SlackFileFormatFailureNotifier,
            "wrong columns",
            {"local_path": "/l", "file_type": "csv", "cols_expected": ["a"], "cols_found": ["b"]},
        ),
    ],
)
def test_each_alert_shows_its_facts(slack, send, notifier, headline, details):
    send(notifier, task_context(), **details)

    [message] = slack.messages
    assert headline in message.splitlines()[0]
    for fact in ("load[2]", "nightly", "manual_1", "2027-01-02 03:00:00+00:00", *details.values()):
        assert f"`{''.join(fact)}`" in message
    assert "<http://ui/log?a=1&b=2|Open the log>" in message
    assert html.unescape(slack.posts[0]["text"]) == message


def test_only_our_own_errors_are_quoted(slack):
    SlackFailureNotifier("slack")(task_context(exception=ReadError("too many fields", "a.csv", 15)))
    SlackFailureNotifier("slack")(task_context(exception=KeyError("Zelda Marker")))
    SlackFailureNotifier("slack")(task_context(exception="Zelda Marker"))
    SlackInsertFailureNotifier("slack", error=KeyError("Zelda Marker"))(task_context())

    assert "a.csv, line 15: too many fields" in slack.messages[0]
    assert "KeyError" in slack.messages[1]
    assert "KeyError" in slack.messages[3]
    assert "Zelda" not in str(slack.posts)


def test_known_secrets_are_masked(slack):
    mask_secret("hunter2-marker")
    SlackMatchSpecFailureNotifier("slack", error="login with hunter2-marker failed")({})
    assert "login with *** failed" in slack.messages[0]


def test_a_dag_callback_needs_only_dag_run_id_and_reason(slack):
    SlackFailureNotifier("slack")({"dag": DAG("nightly"), "run_id": "a+b", "reason": "timed_out"})

    [message] = slack.messages
    assert "DAG run failed" in message
    assert "timed_out" in message
    assert "/dags/nightly/runs/a%2Bb|" in message


@both_ways
def test_a_deadline_has_only_dicts(slack, send):
    run = {"dag_id": "nightly", "dag_run_id": "r1", "logical_date": None, "run_after": "2027-01-02T00:00:00Z"}
    send(SlackSlaMissNotifier, {"dag_run": run, "deadline": {"deadline_time": datetime(2027, 1, 2, 6)}})

    [message] = slack.messages
    assert "*Deadline:* `2027-01-02 06:00:00`" in message
    assert "/dags/nightly/runs/r1|" in message


def test_templates_are_rendered_anew_as_text_and_never_stop_an_alert(slack):
    notifier = SlackInsertFailureNotifier("slack", file_key="{{ folder }}")
    dag = EACustomDAG("nightly")
    for context in ({"dag": dag, "folder": "1_0"}, {"dag": dag, "folder": "007"}, {"dag": dag}):
        notifier(context)
        assert "file_key" not in context

    shown = [re.search("File:. `(.*)`", message)[1] for message in slack.messages]
    assert shown == ["1_0", "007", "{{ folder }}"]


@settings(max_examples=40)
@given(text=st.text("<>&`*\n@!channel é", min_size=1), padding=st.sampled_from([0, *range(2893, 2901), 9000]))
def test_any_text_stays_text_within_the_limits(slack, text, padding):
    slack.reset()
    value = "x" * padding + text
    SlackDownloadFailureNotifier("slack", value, value, value).notify({})

    [post] = slack.posts
    assert len(post["text"]) <= 4000
    assert len(post["blocks"]) == 4
    for block in post["blocks"][1:]:
        assert block["text"]["verbatim"]
        code = re.fullmatch(r"\*[\w ]+:\* (`|```)((?:[^<>&`]|&lt;|&gt;|&amp;)+)\1", block["text"]["text"])[2]
        assert value.replace("`", "'").startswith(html.unescape(code).removesuffix("…"))


@both_ways
def test_a_rate_limit_is_waited_out(slack, send):
    slack.fail(429, "rate_limited", {"Retry-After": "0"}, times=2)
    send(SlackFailureNotifier, task_context())
    assert (len(slack.requests), len(slack.posts)) == (3, 1)


@both_ways
@pytest.mark.parametrize("outage", ["refusal", "down", "no connection"])
def test_an_outage_is_logged_and_not_raised(slack, add_connection, monkeypatch, caplog, capsys, send, outage):
    if outage == "refusal":
        slack.fail(410, "channel_is_archived")
    elif outage == "down":
        add_connection(
            "slack", conn_type="slackwebhook", password=f"http://127.0.0.1:{free_port()}/url-secret"
        )
    else:
        monkeypatch.delenv("AIRFLOW_CONN_SLACK")

    send(SlackFailureNotifier, task_context())

    log = caplog.text + capsys.readouterr().out
    assert "The Slack alert was not sent" in log
    assert "-secret" not in log
    assert slack.posts == []


def test_alert_needs_a_dag_with_a_connection_and_renders_nothing(slack):
    for context in (
        {},
        {"dag": DAG("a")},
        {"dag": EACustomDAG("b")},
        {"dag": EACustomDAG("c", slack_conn_id="slack")},
    ):
        alert(context, SlackMatchSpecFailureNotifier, local_path="{{ 6 * 7 }}.csv")

    [message] = slack.messages
    assert "*DAG:* `c`" in message
    assert "{{ 6 * 7 }}.csv" in message


def test_the_example(run_dag, slack):
    assert run_dag(Path(example_dags.__file__).with_name("example_slack.py")).state == "success"
    [message] = slack.messages
    assert "Task succeeded" in message
