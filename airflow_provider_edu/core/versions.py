"""
Keeps a move from undoing itself where deleting a file brings back its older version.

That version looks like a new file to the next run. The target may show that it isn't, by holding something
newer. Since a target may be emptied, or named for the run, a task also notes what it moved in a variable.
"""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import compress

from airflow.sdk import Variable, get_current_context

from airflow_provider_edu.core.files import FileSet
from airflow_provider_edu.core.stores.base import Entry

log = logging.getLogger(__name__)


def without_superseded(files: FileSet, targets: FileSet, twins: Mapping[Entry, Entry]) -> FileSet:
    """
    Leave out the files of which a newer version was moved before.

    :param files: What is about to be moved.
    :param targets: The place that they go to.
    :param twins: What each would replace there.
    """
    if not files.store.restores_old_versions:
        return files
    notes = _Notes(files)

    def is_superseded(entry: Entry) -> bool:
        if not entry.modified:
            return False
        if entry.path in notes.times:
            return notes.has_newer(entry)
        if not ((twin := twins.get(entry)) and (time := targets.store.origin_time(twin) or twin.modified)):
            return False
        # Many targets tell time in whole seconds. Equal content is what an earlier try left.
        uploaded = entry.modified if time.microsecond else entry.modified.replace(microsecond=0)
        return uploaded <= time and not files.has_content_of(entry, targets, twin)

    old = set(compress(files.entries, files.each(is_superseded)))
    for url in sorted(map(files.url, old)):
        log.warning("Leaving %s, which is older than what was moved to its target", url)
    return files.only(set(files.entries) - old)


def without_leftovers(files: FileSet, task_ids: Iterable[str]) -> FileSet:
    """Leave out the files that any of these tasks of the running DAG knows for older versions."""
    moved = [_Notes(files, task_id) for task_id in task_ids]
    return files.only(entry for entry in files.entries if not any(notes.has_newer(entry) for notes in moved))


def delete_moved(files: FileSet) -> None:
    """Delete the sources of a move, and remember those that leave another version behind."""
    notes = _Notes(files)
    if notes.key:
        # First, as the task may be killed right after a delete.
        notes.save({**notes.times, **{e.path: e.modified.isoformat() for e in files.entries if e.modified}})
    log.info("Deleted %d of %d from %s", len(files.delete()), len(files.entries), files.address)
    if notes.key:
        remains = files.each(lambda entry: files.store.stat(entry.path))
        gone = {entry.path for entry, left in zip(files.entries, remains, strict=True) if not left}
        notes.save({path: time for path, time in notes.times.items() if path not in gone})


class _Notes:
    """The upload time of each version that a task, or else this one, moved from a source, in any run."""

    def __init__(self, files: FileSet, task_id: str | None = None) -> None:
        self.key = _variable_name(files, task_id) if files.store.restores_old_versions else ""
        self.times: dict[str, str] = Variable.get(self.key, {}, deserialize_json=True) if self.key else {}
        self._description = f"Keeps older versions in {files.address} from being moved as new files"

    def has_newer(self, entry: Entry) -> bool:
        time = self.times.get(entry.path)
        return bool(time and entry.modified and entry.modified < datetime.fromisoformat(time))

    def save(self, times: dict[str, str]) -> None:
        if times:
            Variable.set(self.key, times, self._description, serialize_json=True)
        elif self.times:
            Variable.delete(self.key)
        self.times = times


def _variable_name(files: FileSet, task_id: str | None) -> str:
    try:
        ti = get_current_context()["ti"]
    except RuntimeError:
        return ""
    owner = ascii((ti.dag_id, task_id or ti.task_id, files.file.conn_id, files.address))
    return f"edu_moved_{hashlib.sha256(owner.encode()).hexdigest()[:16]}"
