"""What the core needs to know about the task that calls it."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import get_current_context

from airflow_provider_edu.model import File, Table

_TASK_DIGITS = 12
_loads_so_far: Counter[tuple[object, ...]] = Counter()


def load_id(context: Mapping[str, Any]) -> str:
    """
    Return an id that every try of one task instance shares, and no other run has.

    Run ids can be used again once a run is deleted, and then its loads still count as done.
    """
    ti = context["ti"]
    map_index = -1 if ti.map_index is None else ti.map_index
    instance = [ti.dag_id, ti.run_id, ti.task_id, map_index, getattr(context.get("loop"), "index", None)]
    return _digest(instance[:3])[:_TASK_DIGITS] + _digest(instance)[_TASK_DIGITS:]


def are_of_one_task(load_id: str, other: str) -> bool:
    """Tell whether two loads are of one task in one run, be it mapped or not."""
    return load_id[:_TASK_DIGITS] == other[:_TASK_DIGITS]


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def load_id_in_task(source: object, target: Table) -> str | None:
    """
    Return the id of a load that a task's own code makes, or None outside a task.

    A task may make many, so the id tells them apart by what they load and by their order.
    """
    if not (context := _context()):
        return None
    ti = context["ti"]
    what = source.path if isinstance(source, File) else str(source) if isinstance(source, Table) else ""
    subject = (load_id(context), what, str(target))
    _loads_so_far[ti.id, ti.try_number, subject] += 1
    own = _digest([subject, _loads_so_far[ti.id, ti.try_number, subject]])
    return subject[0][:_TASK_DIGITS] + own[_TASK_DIGITS:]


def run_time(context: Mapping[str, Any]) -> datetime:
    """Return the run's logical date or, if it has none, when it was due. Every try gets the same, in UTC."""
    moment: datetime = context.get("logical_date") or context["dag_run"].run_after
    return moment.astimezone(UTC)


def is_retry() -> bool:
    """Tell whether the current task has had an earlier try."""
    return bool((context := _context()) and context["ti"].try_number > 1)


def run_id() -> str | None:
    """Return the id of the current DAG run, or None outside a task."""
    return _context().get("run_id")


def last_clearing() -> tuple[int, datetime | None]:
    """Return how many tries the current task had when it was last cleared, and when its run last started."""
    if not (context := _context()):
        return 0, None
    # Clearing a task gives it its retries anew, on top of the tries that it has had.
    return max(context["ti"].max_tries - (context["task"].retries or 0), 0), context["dag_run"].start_date


def redone_since() -> datetime | None:
    """Return the time before which the run's work may be done again by the current try, if there is one."""
    if not (context := _context()):
        return None
    # A mapped task may gain instances when its run is cleared, and those are at their first try.
    started: datetime | None = context["ti" if is_retry() else "dag_run"].start_date
    return started


def _context() -> Mapping[str, Any]:
    try:
        return get_current_context()
    except RuntimeError:
        return {}
