"""Slack alerts, sent through an incoming webhook."""

from __future__ import annotations

import copy
import html
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

from airflow.sdk import BaseNotifier, conf
from airflow.sdk.exceptions import AirflowException

from airflow_provider_edu.exceptions import EduError

if TYPE_CHECKING:
    import jinja2
    from airflow.providers.slack.hooks.slack_webhook import SlackWebhookHook
    from airflow.sdk import Context

# Slack refuses a section of over 3,000 characters, and may split a text of over 4,000.
_VALUE_LIMIT = 2900
_TEXT_LIMIT = 4000
_RATE_LIMIT_RETRIES = 4


def alert(context: Mapping[str, Any], notifier: type[SlackAlert], **details: Any) -> None:
    """
    Send an alert from inside a task, if its DAG has a ``slack_conn_id``. Never raises for Slack's sake.

    :param context: Airflow's context, or an empty mapping outside a task.
    :param notifier: The class of the alert.
    :param details: That class's arguments. They are data, so they are not rendered as templates.
    """
    macros = getattr(context.get("dag"), "user_defined_macros", None) or {}
    if slack_conn_id := macros.get("slack_conn_id"):
        notifier(slack_conn_id, **details).notify(context)


class SlackAlert(BaseNotifier):
    """
    Base of the alerts. Each shows the DAG, task, run and a link, where the context has them.

    An alert that can't be delivered is logged and dropped, so that it never hides the error that it is about.

    :param slack_conn_id: A Slack incoming webhook connection.
    :param context: Given by Airflow to a deadline's callback.
    """

    headline: ClassVar[str]
    template_fields: Sequence[str] = ("slack_conn_id",)
    render_template_as_native_obj = False

    def __init__(self, slack_conn_id: str = "slack_default", *, context: Context | None = None) -> None:
        super().__init__(context=context)
        self.slack_conn_id = slack_conn_id

    def details(self, context: Mapping[str, Any]) -> dict[str, Any]:
        """Return what this kind of alert adds, by label. Empty values are left out."""
        return {}

    def notify(self, context: Mapping[str, Any]) -> None:
        """Send the alert."""
        from slack_sdk.http_retry import ConnectionErrorRetryHandler, RateLimitErrorRetryHandler

        with self._logging_failure():
            hook = self._hook(ConnectionErrorRetryHandler(), RateLimitErrorRetryHandler(_RATE_LIMIT_RETRIES))
            hook.send_dict(self._message(context))

    async def async_notify(self, context: Mapping[str, Any]) -> None:
        """Send the alert from the triggerer."""
        from slack_sdk.http_retry.builtin_async_handlers import (
            AsyncConnectionErrorRetryHandler,
            AsyncRateLimitErrorRetryHandler,
        )

        with self._logging_failure():
            hook = self._hook(
                AsyncConnectionErrorRetryHandler(), AsyncRateLimitErrorRetryHandler(_RATE_LIMIT_RETRIES)
            )
            await hook.async_send_dict(self._message(context))

    def __call__(self, context: Context) -> None:
        # Rendering changes both the notifier and the context, and other callbacks share them.
        BaseNotifier.__call__(copy.copy(self), copy.copy(context))

    def render_template_fields(self, context: Context, jinja_env: jinja2.Environment | None = None) -> None:
        """Render what can be rendered: a run without ``ds`` still gets its alert."""
        dag = context.get("dag")
        jinja_env = jinja_env or (dag.get_template_env(force_sandboxed=True) if dag else None)
        for name in self.template_fields:
            try:
                setattr(self, name, self.render_template(getattr(self, name), context, jinja_env))
            except Exception as error:
                self.log.warning("Showing %s as written: its template raised %s", name, type(error).__name__)

    def _hook(self, *retry_handlers: Any) -> SlackWebhookHook:
        from airflow.providers.slack.hooks.slack_webhook import SlackWebhookHook

        return SlackWebhookHook(slack_webhook_conn_id=self.slack_conn_id, retry_handlers=list(retry_handlers))

    @contextmanager
    def _logging_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Other errors may quote the webhook's address, which is its secret.
            cause = error if isinstance(error, AirflowException) else type(error).__name__
            self.log.error("The Slack alert was not sent through %r: %s", self.slack_conn_id, cause)

    def _message(self, context: Mapping[str, Any]) -> dict[str, Any]:
        facts, link = _whereabouts(context)
        heading = [f"*{self._headline(context)}*", *_lines(facts, limit=300), *link]
        sections = ["\n".join(heading), *_lines(self.details(context), limit=_VALUE_LIMIT)]
        text = ""
        for section in sections:
            if len(text) + len(section) < _TEXT_LIMIT:
                text += f"{section}\n"
        # Without `verbatim`, Slack turns a plain "@channel" into a mention.
        blocks = [
            {"type": "section", "text": {"type": "mrkdwn", "text": section, "verbatim": True}}
            for section in sections
        ]
        return {"text": text.strip(), "blocks": blocks, "unfurl_links": False}

    def _headline(self, context: Mapping[str, Any]) -> str:
        is_about_run = "reason" in context or not _task_instance(context)
        return self.headline.format(subject="DAG run" if is_about_run else "Task")


class SlackFailureNotifier(SlackAlert):
    """
    Says that a task or a run failed.

    It shows the message of this provider's errors. Of any other it shows only the type, since the message
    may quote student data.

    :param slack_conn_id: A Slack incoming webhook connection.
    """

    headline = "🔴 {subject} failed"

    def details(self, context: Mapping[str, Any]) -> dict[str, Any]:
        return {"Reason": context.get("reason"), "Error": _error(None, context)}


class SlackSuccessNotifier(SlackAlert):
    """
    Says that a task or a run succeeded.

    :param slack_conn_id: A Slack incoming webhook connection.
    """

    headline = "✔ {subject} succeeded"


class SlackSlaMissNotifier(SlackAlert):
    """
    Says that a run missed its deadline. Give the class itself to an ``AsyncCallback``.

    :param slack_conn_id: A Slack incoming webhook connection.
    """

    headline = "🆘 SLA missed"

    def details(self, context: Mapping[str, Any]) -> dict[str, Any]:
        return {"Deadline": _field(context.get("deadline"), "deadline_time")}


class _FileAlert(SlackAlert):
    """An alert about one file. Its error is never a template, since it may quote a vendor's text."""

    labels: ClassVar[Mapping[str, str]]
    error: BaseException | str | None = None

    def details(self, context: Mapping[str, Any]) -> dict[str, Any]:
        shown = {label: getattr(self, name) for name, label in self.labels.items()}
        return {**shown, "Error": _error(self.error, context)}


class SlackDownloadFailureNotifier(_FileAlert):
    """
    Says that a file did not download.

    :param slack_conn_id: A Slack incoming webhook connection.
    :param remote_path: Where the file is. (templated)
    :param local_path: Where it was going. (templated)
    :param error: An exception, shown as by :class:`SlackFailureNotifier`, or text. By default, the task's.
    """

    headline = "🔴 File did not download"
    labels = {"remote_path": "Remote path", "local_path": "Local path"}
    template_fields = ("slack_conn_id", *labels)

    def __init__(
        self,
        slack_conn_id: str = "slack_default",
        remote_path: str | None = None,
        local_path: str | None = None,
        error: BaseException | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(slack_conn_id, **kwargs)
        self.remote_path, self.local_path, self.error = remote_path, local_path, error


class SlackS3UploadFailureNotifier(_FileAlert):
    """
    Says that a file did not upload to S3.

    :param slack_conn_id: A Slack incoming webhook connection.
    :param local_path: Where the file is. (templated)
    :param file_key: Where it was going. (templated)
    :param error: An exception, shown as by :class:`SlackFailureNotifier`, or text. By default, the task's.
    """

    headline = "🔴 File did not upload to S3"
    labels = {"local_path": "Local path", "file_key": "Key"}
    template_fields = ("slack_conn_id", *labels)

    def __init__(
        self,
        slack_conn_id: str = "slack_default",
        local_path: str | None = None,
        file_key: str | None = None,
        error: BaseException | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(slack_conn_id, **kwargs)
        self.local_path, self.file_key, self.error = local_path, file_key, error


class SlackInsertFailureNotifier(_FileAlert):
    """
    Says that a file did not load into its table.

    :param slack_conn_id: A Slack incoming webhook connection.
    :param file_key: The file. (templated)
    :param table: The table. (templated)
    :param error: An exception, shown as by :class:`SlackFailureNotifier`, or text. By default, the task's.
    """

    headline = "🔴 File did not insert"
    labels = {"file_key": "File", "table": "Table"}
    template_fields = ("slack_conn_id", *labels)

    def __init__(
        self,
        slack_conn_id: str = "slack_default",
        file_key: str | None = None,
        table: str | None = None,
        error: BaseException | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(slack_conn_id, **kwargs)
        self.file_key, self.table, self.error = file_key, table, error


class SlackFileFormatFailureNotifier(_FileAlert):
    """
    Says that a file has the wrong columns.

    :param slack_conn_id: A Slack incoming webhook connection.
    :param local_path: The file. (templated)
    :param file_type: What kind of file it is. (templated)
    :param cols_expected: The columns that it should have.
    :param cols_found: The columns that it has.
    """

    headline = "🔴 File has the wrong columns"
    labels = {
        "local_path": "File",
        "file_type": "Type",
        "cols_expected": "Columns expected",
        "cols_found": "Columns found",
    }
    template_fields = ("slack_conn_id", "local_path", "file_type")

    def __init__(
        self,
        slack_conn_id: str = "slack_default",
        local_path: str | None = None,
        file_type: str | None = None,
        cols_expected: Sequence[str] = (),
        cols_found: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(slack_conn_id, **kwargs)
        self.local_path, self.file_type = local_path, file_type
        self.cols_expected, self.cols_found = cols_expected, cols_found


class SlackMatchSpecFailureNotifier(_FileAlert):
    """
    Says that a file did not match its specification.

    :param slack_conn_id: A Slack incoming webhook connection.
    :param local_path: The file. (templated)
    :param error: An exception, shown as by :class:`SlackFailureNotifier`, or text. By default, the task's.
    """

    headline = "🔴 File did not match its spec"
    labels = {"local_path": "File"}
    template_fields = ("slack_conn_id", *labels)

    def __init__(
        self,
        slack_conn_id: str = "slack_default",
        local_path: str | None = None,
        error: BaseException | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(slack_conn_id, **kwargs)
        self.local_path, self.error = local_path, error


def _error(given: BaseException | str | None, context: Mapping[str, Any]) -> str | None:
    if isinstance(given, str):
        return given
    error = given or context.get("exception")
    if isinstance(error, EduError):
        return f"{type(error).__name__}: {error}"
    return f"{type(error).__name__} (see the log)" if isinstance(error, BaseException) else None


def _task_instance(context: Mapping[str, Any]) -> Any:
    return context.get("ti") or context.get("task_instance")


def _field(holder: Any, *names: str) -> Any:
    """Return the first of these fields that is set. A deadline's context has dicts in place of objects."""
    values = (holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None) for name in names)
    return next(filter(None, values), None)


def _whereabouts(context: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return which task and run the context is about, and a link to it if there can be one."""
    ti, run = _task_instance(context), context.get("dag_run")
    dag_id = _field(ti, "dag_id") or _field(run, "dag_id") or _field(context.get("dag"), "dag_id")
    run_id = context.get("run_id") or _field(run, "run_id", "dag_run_id")
    task, index = _field(ti, "task_id"), getattr(ti, "map_index", None)
    facts = {
        "Task": f"{task}[{index}]" if isinstance(index, int) and index >= 0 else task,
        "DAG": dag_id,
        "Run": run_id,
        "Run time": context.get("logical_date") or _field(run, "logical_date", "run_after"),
    }
    if log_url := _field(ti, "log_url"):
        return facts, [f"<{_escape(str(log_url))}|Open the log>"]
    if dag_id and run_id:
        base_url = (conf.get("api", "base_url", fallback=None) or "http://localhost:8080").rstrip("/")
        return facts, [f"<{base_url}/dags/{quote(dag_id)}/runs/{quote(run_id, safe='')}|Open the run>"]
    return facts, []


def _lines(values: Mapping[str, Any], limit: int) -> list[str]:
    return [f"*{label}:* {_code(value, limit)}" for label, value in values.items() if value]


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _code(value: Any, limit: int) -> str:
    """Spell a value as code, in which Slack neither formats nor mentions."""
    from airflow.sdk._shared.secrets_masker import redact

    if isinstance(value, datetime):
        value = value.isoformat(sep=" ", timespec="seconds")
    elif isinstance(value, list | tuple | set):
        value = ", ".join(map(str, value))
    text = _escape(str(redact(str(value)))).replace("`", "'")
    if len(text) > limit:
        split_entity = text.rfind("&", limit - 4, limit)
        text = f"{text[: limit if split_entity < 0 else split_entity]}…"
    return f"```{text}```" if "\n" in text or len(text) > 120 else f"`{text}`"
