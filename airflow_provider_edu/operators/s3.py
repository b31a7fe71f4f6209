"""Runs a script on many S3 objects."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._addresses import s3_file
from airflow_provider_edu._flags import as_texts
from airflow_provider_edu.exceptions import AlreadyExistsError, ConfigurationError, listing
from airflow_provider_edu.operators.base import AqlOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.core.files import FileSet
    from airflow_provider_edu.core.stores.base import Entry
    from airflow_provider_edu.core.stores.s3 import S3Store

_WRITER = "edu-task"


class LoopS3FileTransformOperator(AqlOperator):
    """
    Run ``script SOURCE DEST *args`` on each of some S3 objects, several at once, and return the new keys.

    A key is an ``s3://`` URL, or lies in the bucket that the connection's ``schema`` names.

    :param source_s3_keys: The objects. Folder markers are left out, and none skips the task. (templated)
    :param dest_s3_prefix: The folder that gets the results. By default, each source's own. (templated)
    :param dest_s3_file_extension: The results' extension. By default, each source's own. (templated)
    :param select_expression: An S3 Select query that is applied before the script.
    :param transform_script: The executable. (templated)
    :param script_args: Its further arguments. (templated)
    :param source_aws_conn_id: The sources' connection.
    :param source_verify: Whether to verify the source's certificate, or the path of a CA bundle.
    :param dest_aws_conn_id: The results' connection.
    :param dest_verify: As ``source_verify``, for the results.
    :param replace: Whether an existing result is replaced. If not, it is an error.
    """

    template_fields: Sequence[str] = (
        "source_s3_keys",
        "dest_s3_prefix",
        "dest_s3_file_extension",
        "transform_script",
        "script_args",
    )
    default_task_id = "transform_s3_files"

    def __init__(
        self,
        *,
        source_s3_keys: Sequence[str] | str | None = None,
        dest_s3_prefix: str | None = None,
        dest_s3_file_extension: str | None = None,
        select_expression: str | None = None,
        transform_script: str | None = None,
        script_args: Sequence[Any] | None = None,
        source_aws_conn_id: str | None = "aws_default",
        source_verify: bool | str | None = None,
        dest_aws_conn_id: str | None = "aws_default",
        dest_verify: bool | str | None = None,
        replace: bool = True,
        **kwargs: Any,
    ) -> None:
        self.source_s3_keys, self.dest_s3_prefix = source_s3_keys, dest_s3_prefix
        self.dest_s3_file_extension = dest_s3_file_extension
        self.transform_script, self.script_args = transform_script, script_args
        super().__init__(**kwargs)
        self.select_expression, self.replace = select_expression, replace
        self.source_aws_conn_id, self.source_verify = source_aws_conn_id, source_verify
        self.dest_aws_conn_id, self.dest_verify = dest_aws_conn_id, dest_verify

    def execute(self, context: Context) -> list[str]:
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook

        from airflow_provider_edu.core.s3_keys import key_list, open_keys
        from airflow_provider_edu.core.stores import open_store, split_address
        from airflow_provider_edu.core.task import load_id

        if not (self.transform_script or self.select_expression):
            raise ConfigurationError("Give a transform_script, a select_expression or both")
        if not (keys := key_list(self.source_s3_keys)):
            raise AirflowSkipException("There are no files to transform")
        new_keys = [self._new_key(key) for key in keys]
        targets = [s3_file(key, self.dest_aws_conn_id) for key in new_keys]
        writer = load_id(context) if "ti" in context else os.urandom(16).hex()
        reading = S3Hook(self.source_aws_conn_id, verify=self.source_verify)
        writing = S3Hook(
            self.dest_aws_conn_id, verify=self.dest_verify, extra_args={"Metadata": {_WRITER: writer}}
        )
        with (
            open_keys(keys, self.source_aws_conn_id, hook=reading) as files,
            open_store(targets[0], hook=writing) as (opened, _),
        ):
            store = cast("S3Store", opened)
            paths = [store.locate(split_address(target)[2]) for target in targets]
            plan = dict(zip(files.entries, paths, strict=True))
            left = self._still_to_do(files, store, plan, writer)
            left.each(
                lambda entry: self._transform(files, entry, store, plan[entry]), max(os.cpu_count() or 1, 4)
            )
        return new_keys

    def on_kill(self) -> None:
        from airflow_provider_edu.hooks.process import stop_processes

        stop_processes()

    def _new_key(self, key: str) -> str:
        folder, name = posixpath.split(key)
        if self.dest_s3_file_extension:
            name = f"{posixpath.splitext(name)[0]}.{self.dest_s3_file_extension.lstrip('.')}"
        return posixpath.join(str(self.dest_s3_prefix or folder), name)

    def _still_to_do(self, files: FileSet, store: S3Store, plan: dict[Entry, str], writer: str) -> FileSet:
        """Refuse results that would replace what they shouldn't, and leave out those that can't be redone."""
        sources = {files.store.identity(entry.path): entry for entry in plan}
        owners: dict[str, Entry] = {}
        for entry, path in plan.items():
            for other in (owners.setdefault(path, entry), sources.get(store.identity(path), entry)):
                if other is not entry:
                    raise AlreadyExistsError(
                        f"{files.url(other)} and {files.url(entry)} would both end as {store.url(path)}. "
                        "Rename one of them"
                    )

        def written_by(entry: Entry) -> str | None:
            in_place = store.identity(plan[entry]) in sources
            found = (in_place or not self.replace) and store.stat(plan[entry])
            return store.metadata(found).get(_WRITER, "") if found else None

        writers = dict(zip(files.entries, files.each(written_by), strict=True))
        taken = [store.url(plan[entry]) for entry, name in writers.items() if name not in (None, writer)]
        if taken and not self.replace:
            raise AlreadyExistsError(f"{listing(taken)} exists, and replace is off")
        return files.only(entry for entry, name in writers.items() if name != writer)

    def _transform(self, files: FileSet, entry: Entry, store: S3Store, path: str) -> None:
        from airflow_provider_edu.core.scratch import scratch_folder
        from airflow_provider_edu.core.scripts import ScriptError, run_script

        if self.select_expression:
            chunks = cast("S3Store", files.store).select(entry, self.select_expression)
        else:
            chunks = files.stream(entry)
        with scratch_folder() as folder, store.writing(path) as result:
            source = folder / posixpath.basename(entry.path) if self.transform_script else result
            with source.open("wb") as stream:
                stream.writelines(chunks)
            if self.transform_script:
                arguments = as_texts(self.script_args, "script_args")
                run_script([self.transform_script, source, result, *arguments], files.url(entry))
                if not result.exists():
                    raise ScriptError(f"The script wrote no result for {files.url(entry)}")
        self.log.info("Wrote %s", store.url(path))
