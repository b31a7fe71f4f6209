"""The task that runs a feed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import Param
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.core.feeds.spec import FeedSpec
from airflow_provider_edu.core.task import run_time
from airflow_provider_edu.exceptions import (
    CheckError,
    ColumnMismatchError,
    ReadError,
    ServiceError,
    WarehouseError,
)
from airflow_provider_edu.notifications import slack
from airflow_provider_edu.operators.base import AqlOperator

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context

#: What a run of a DAG with feeds can be told.
RUN_PARAMS = {
    "force_reload": Param(False, type="boolean", description="Load the files even if they are unchanged."),
    "accept_changes": Param(
        False, type="boolean", description="Load files that fail a check: other columns, or far fewer rows."
    ),
    "only_feeds": Param(
        [],
        type=["array", "null"],
        description="Run just the feeds with these names or task ids, one on a line.",
    ),
}


class FeedOperator(AqlOperator):
    """
    Load what is new of a feed's files, or skip. Returns the rows read, loaded and rejected.

    A failure that the DAG reports to Slack gets the alert that matches its cause.

    :param feed: The feed.
    """

    template_fields: Sequence[str] = ("source", "target", "scope", "lake", "reject_file", "keep_in")
    input_fields, output_fields = ("source",), ("target",)
    default_task_id = "feed"
    ui_color = "#d9ecd0"

    def __init__(self, *, feed: FeedSpec, **kwargs: Any) -> None:
        self.source, self.target, self.scope = feed.source, feed.target, dict(feed.scope)
        self.lake, self.reject_file = feed.lake, feed.reject_file
        self.keep_in = feed.transform.keep_in if feed.transform else None
        super().__init__(**kwargs)
        self.feed = feed
        self.on_failure_callback = [
            MatchingAlert(callback.slack_conn_id)
            if type(callback) is slack.SlackFailureNotifier
            else callback
            for callback in self.on_failure_callback
        ]

    def render_template_fields(self, context: Context, jinja_env: jinja2.Environment | None = None) -> None:
        """Render with ``ds`` and its like even in a run that has no logical date."""
        moment = run_time(context)
        stamps = {"ds": "%Y-%m-%d", "ds_nodash": "%Y%m%d", "ts_nodash": "%Y%m%dT%H%M%S"}
        dated: Any = {name: moment.strftime(spelling) for name, spelling in stamps.items()}
        super().render_template_fields(dated | {"ts": moment.isoformat()} | context, jinja_env)

    def execute(self, context: Context) -> dict[str, int]:
        from airflow_provider_edu.core.feeds.run import FeedRun

        params = context["params"]
        only = params.get("only_feeds") or []
        if only and not {self.feed.name, self.feed.id, self.task_id} & {
            *([only] if isinstance(only, str) else only)
        }:
            raise AirflowSkipException("The run's only_feeds leaves this feed out")
        transform = self.feed.transform and replace(self.feed.transform, keep_in=self.keep_in)
        rendered = {name: getattr(self, name) for name in self.template_fields if name != "keep_in"}
        result = FeedRun(
            replace(self.feed, transform_script=transform, **rendered),
            context["run_id"],
            run_time(context),
            waiting_since=self.start_date,
            force=as_flag(params.get("force_reload"), "force_reload"),
            accept=as_flag(params.get("accept_changes"), "accept_changes"),
        ).run()
        if result is None:
            raise AirflowSkipException(f"Nothing is new at {self.source}")
        return asdict(result)

    def on_kill(self) -> None:
        from airflow_provider_edu.hooks.process import stop_processes

        stop_processes()


class MatchingAlert:
    """Sends the alert for the step at which a feed failed."""

    def __init__(self, slack_conn_id: str) -> None:
        self.slack_conn_id = slack_conn_id

    def __call__(self, context: Context) -> None:
        from airflow_provider_edu.core.feeds.write import LakeError

        task: Any = context["task"]
        error, conn_id, source = context.get("exception"), self.slack_conn_id, str(task.source)
        notifier: slack.SlackAlert
        if isinstance(error, ColumnMismatchError):
            notifier = slack.SlackFileFormatFailureNotifier(
                conn_id, source, task.feed.name, error.expected, error.found
            )
        elif isinstance(error, ReadError | CheckError):
            notifier = slack.SlackMatchSpecFailureNotifier(conn_id, source)
        elif isinstance(error, WarehouseError):
            notifier = slack.SlackInsertFailureNotifier(conn_id, source, str(task.target))
        elif isinstance(error, LakeError):
            notifier = slack.SlackS3UploadFailureNotifier(conn_id, source, str(task.lake))
        elif isinstance(error, ServiceError):
            notifier = slack.SlackDownloadFailureNotifier(conn_id, source)
        else:
            notifier = slack.SlackFailureNotifier(conn_id)
        notifier(context)
