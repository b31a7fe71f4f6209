"""Tells Agile Data Engine about files to load."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.hooks.ade_notify import AdeNotifyHook


def flattened(values: Any) -> list[Any]:
    """Return one value, a list, or the lists that a mapped task returned, as one list."""
    if isinstance(values, Sequence) and not isinstance(values, str):
        return [value for inner in values for value in flattened(inner)]
    if isinstance(values, str) and (values.startswith("[") or values == "None"):
        raise ConfigurationError(
            "A template turned a task's result into text. Pass the task's .output instead"
        )
    return [] if values is None else [values]


def _address(file: File | str) -> str:
    """Spell a file's address for someone who doesn't have its connection."""
    from airflow_provider_edu.core.stores import open_store

    file = file if isinstance(file, File) else File(str(file))
    if not file.path.lower().startswith("s3:///"):
        return file.path
    with open_store(file) as (store, path):
        return store.url(path)


class AdeOperator(TextOperator):
    """
    Base of the tasks that work on one source's manifests.

    :param source: The source's configuration.
    :param ade_notify_conn_id: The ``ade_notify`` connection.
    """

    template_fields: Sequence[str] = ("source", "ade_notify_conn_id")
    template_fields_renderers = {"source": "json"}

    def __init__(
        self, *, source: Mapping[str, Any], ade_notify_conn_id: str = "ade_notify_default", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.ade_notify_conn_id = ade_notify_conn_id

    @cached_property
    def hook(self) -> AdeNotifyHook:
        """The hook for this task's connection."""
        from airflow_provider_edu.hooks.ade_notify import AdeNotifyHook

        return AdeNotifyHook(self.ade_notify_conn_id)


class AdeAddFilesOperator(AdeOperator):
    """
    Puts files into manifests and returns the manifests' ids. Without files it skips.

    The manifests stay open for :class:`AdeNotifyOperator`, unless the source sets ``single_file_manifest``.

    :param files: URLs, ``File`` objects or entry dicts: one, a list, or a transfer's output.
    :param batch: The batch number of the manifests.
    """

    template_fields: Sequence[str] = (*AdeOperator.template_fields, "files", "batch")

    def __init__(self, *, files: Any, batch: int | str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.files = files
        self.batch = batch

    def execute(self, context: Context) -> list[str]:
        from airflow_provider_edu.core.stores.matching import is_clutter

        files = [file if isinstance(file, dict) else _address(file) for file in flattened(self.files)]
        files = [file for file in files if isinstance(file, dict) or not is_clutter(file)]
        if not files:
            raise AirflowSkipException("There are no files to add")
        return [str(manifest.id) for manifest in self.hook.add_files(files, self.source, self.batch)]


class AdeNotifyOperator(AdeOperator):
    """
    Closes manifests, which queues their files for loading, and returns their ids. Without any it skips.

    :param manifest_ids: The output of :class:`AdeAddFilesOperator`. By default, every open manifest of the
        source that has files, whoever wrote it.
    """

    template_fields: Sequence[str] = (*AdeOperator.template_fields, "manifest_ids")

    def __init__(self, *, manifest_ids: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.manifest_ids = manifest_ids
        # A skipped task's output is None too, which must not come to mean all.
        self._all_open = manifest_ids is None

    def execute(self, context: Context) -> list[str]:
        ids = None if self._all_open else flattened(self.manifest_ids)
        if not (manifests := self.hook.notify_manifests(self.source, ids)):
            raise AirflowSkipException("There are no manifests to notify")
        return [str(manifest.id) for manifest in manifests]
