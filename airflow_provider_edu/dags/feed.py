"""A nightly file load, declared in a few lines."""

from __future__ import annotations

import copy
from typing import Any

from airflow.sdk import DAG, TaskGroup

from airflow_provider_edu.core.feeds.spec import FeedSpec, Transform
from airflow_provider_edu.transfers.feed import RUN_PARAMS, FeedOperator, MatchingAlert

__all__ = ["Feed", "Transform"]


class Feed(FeedSpec):
    __doc__ = FeedSpec.__doc__

    def task(
        self, task_id: str | None = None, slack_conn_id: str | None = None, **kwargs: Any
    ) -> FeedOperator:
        """
        Add the feed to a DAG as a task, and give the DAG the params that feeds take.

        :param task_id: By default the feed's name with its scope's values.
        :param slack_conn_id: Where a failure is reported, if the DAG doesn't report it already.
        :param kwargs: As for any operator.
        """
        task = FeedOperator(task_id=task_id or self.id, feed=self, **kwargs)
        if slack_conn_id:
            task.on_failure_callback = [*task.on_failure_callback, MatchingAlert(slack_conn_id)]
        for name, param in RUN_PARAMS.items() if task.has_dag() else ():
            if name not in task.dag.params:
                task.dag.params[name] = copy.deepcopy(param)
        return task

    def task_group(self, group_id: str | None = None, dag: DAG | None = None, **kwargs: Any) -> TaskGroup:
        """Add the feed to a DAG as a task group, with the arguments of :meth:`task`."""
        group = TaskGroup(group_id or self.id, **({"dag": dag} if dag else {}))  # type: ignore[arg-type]
        self.task("load", dag=group.dag, task_group=group, **kwargs)
        return group
