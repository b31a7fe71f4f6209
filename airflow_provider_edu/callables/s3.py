"""Uploads to S3, and lists and deletes there."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._addresses import s3_file
from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, EduError, ReadError, listing
from airflow_provider_edu.model import File

if TYPE_CHECKING:
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook

log = logging.getLogger(__name__)


def disk_to_s3(
    s3_conn_id: str,
    local_path: str,
    base_dir: str,
    bucket: str | None = None,
    delete_local: bool = False,
    expected_col_names: Sequence[str] | None = None,
    extra_dir_to_local: str | None = None,
    file_options: Mapping[str, Any] | None = None,
    **context: Any,
) -> str:
    """
    Upload a folder or a file, encrypted at rest, and return its key. Empty files and clutter are left out.

    :param s3_conn_id: The AWS connection.
    :param local_path: What to upload. If that is nothing, the task is skipped.
    :param base_dir: Keys are paths relative to this folder.
    :param bucket: The bucket, if not the one in the connection's ``schema``.
    :param delete_local: Whether to delete the files once all have arrived.
    :param expected_col_names: The columns of each CSV file, in order, or keys that each JSON lines file must
        have, in any case. Other files go to ``failed_files/<date>/<folder>/``, with an alert; the task then
        fails, and deletes nothing.
    :param extra_dir_to_local: A folder below ``local_path`` to upload instead.
    :param file_options: How to read the files for that check, such as ``{"encoding": "cp1252"}``.
    """
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook

    from airflow_provider_edu.core.copying import copy_files
    from airflow_provider_edu.core.files import open_files
    from airflow_provider_edu.notifications.slack import SlackS3UploadFailureNotifier, alert

    source = Path(os.path.abspath(os.path.join(str(local_path), str(extra_dir_to_local or ""))))
    base = os.path.abspath(str(base_dir))
    if not str(local_path).strip(" /") or not source.is_relative_to(base):
        raise ConfigurationError(f"local_path must lie in base_dir ({base}), but is {str(local_path)!r}")
    prefix = "/".join(source.relative_to(base).parts)
    with open_files(File(str(source)), or_folder=True) as found:
        files = found.only(entry for entry in found.without_clutter().entries if entry.size)
        if not files.entries:
            raise AirflowSkipException(f"There is nothing to upload at {source}")
        keys = {files.relative(entry): os.path.relpath(entry.path, base) for entry in files.entries}
        options: dict[str, Any] = {"skip_footer": None, **(file_options or {})}
        wrong = [
            files.relative(entry)
            for entry in files.entries
            if expected_col_names
            and not _has_columns(File(entry.path, **options), expected_col_names, source.name, context)
        ]
        keys |= {name: f"failed_files/{_day(context)}/{source.name}/{name}" for name in wrong}
        hook = S3Hook(s3_conn_id, extra_args={"ServerSideEncryption": "AES256"})
        move = as_flag(delete_local, "delete_local") and not wrong
        try:
            copy_files(files, s3_file("", s3_conn_id, bucket), move=move, rename=keys.__getitem__, hook=hook)
        except EduError as error:
            alert(context, SlackS3UploadFailureNotifier, local_path=str(source), file_key=prefix, error=error)
            raise
    if wrong:
        raise CheckError(
            f"These can't be read or lack the expected columns: {listing([keys[name] for name in wrong])}"
        )
    return prefix


def list_s3_keys(s3_hook: S3Hook, s3_bucket: str | None, s3_key: str, **context: Any) -> list[str]:
    """
    Return the keys in a folder and below it, without folder markers. None skips the task.

    :param s3_hook: The hook that gives the credentials.
    :param s3_bucket: The bucket, if not the one in the connection's ``schema``.
    :param s3_key: A folder, a key or a glob. It is never a bare prefix: ``a/b`` doesn't find ``a/b2``.
    """
    from airflow_provider_edu.core.files import open_files

    if str(s3_key).strip(" /") in ("", "None"):
        raise ConfigurationError("s3_key is empty. If the whole bucket is meant, give '**'")
    with open_files(s3_file(str(s3_key), None, s3_bucket), or_folder=True, hook=s3_hook) as files:
        if not files.entries:
            raise AirflowSkipException(f"There are no files at {files.address}")
        return [entry.path for entry in files.entries]


def delete_from_s3(s3_conn_id: str, s3_keys_to_delete: Sequence[str] | str | None, **context: Any) -> None:
    """
    Delete objects. An empty list deletes nothing, and skips the task.

    :param s3_conn_id: The AWS connection, whose ``schema`` names the bucket.
    :param s3_keys_to_delete: Whole keys or ``s3://`` URLs, never prefixes. A missing one is no error.
    """
    from airflow_provider_edu.core.s3_keys import key_list, open_keys

    if not (keys := key_list(s3_keys_to_delete)):
        raise AirflowSkipException("There is nothing to delete")
    with open_keys(keys, s3_conn_id, missing_ok=True) as files:
        log.info("Deleted %d of %d files", len(files.delete()), len(keys))


def _has_columns(file: File, expected: Sequence[str], kind: str, context: Mapping[str, Any]) -> bool:
    """Check a file's header, and alert if it is wrong."""
    from airflow_provider_edu.core import read
    from airflow_provider_edu.notifications import slack

    path = file.path
    try:
        with read(file, raw=True, normalize_sep=None) as reader:
            found = reader.schema.names
    except ReadError as error:
        log.error("%s", error)
        slack.alert(context, slack.SlackMatchSpecFailureNotifier, local_path=path, error=error)
        return False
    wanted, present = ([name.strip('"').lower() for name in names] for names in (expected, found))
    is_json = path.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
    if set(wanted) <= set(present) if is_json else wanted == present:
        return True
    # Without any known name, the first line is probably no header but a student's record.
    shown = found if set(wanted) & set(present) else [f"{len(found)} others"]
    log.error("%s has the columns %s instead of %s", path, listing(shown), listing(expected))
    details = {"local_path": path, "file_type": kind, "cols_expected": expected, "cols_found": shown}
    slack.alert(context, slack.SlackFileFormatFailureNotifier, **details)
    return False


def _day(context: Mapping[str, Any]) -> str:
    stamp = (context.get("templates_dict") or {}).get("ds_nodash") or context.get("ds_nodash")
    return str(stamp or f"{getattr(context.get('dag_run'), 'run_after', None) or datetime.now(UTC):%Y%m%d}")
