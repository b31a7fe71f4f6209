"""Lists of S3 keys, as older DAGs pass them from task to task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from airflow_provider_edu._addresses import s3_file
from airflow_provider_edu._flags import as_texts
from airflow_provider_edu.core.files import FileSet
from airflow_provider_edu.core.stores import open_store, split_address
from airflow_provider_edu.core.stores.parallel import in_parallel
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError, listing
from airflow_provider_edu.hooks.retrying import retry


def key_list(keys: Sequence[Any] | str | None) -> list[str]:
    """Return the keys that name files, from a list, one key, or a list that a template turned into text."""
    names = as_texts(keys, "The list of keys")
    return list(dict.fromkeys(name for name in names if name and not name.endswith("/")))


@contextmanager
def open_keys(
    keys: Sequence[str], conn_id: str | None, *, missing_ok: bool = False, **options: Any
) -> Iterator[FileSet]:
    """Look up some keys of one bucket, in their order. Each is one object, never a prefix or a glob."""
    files = [s3_file(key, conn_id) for key in keys]
    if len({split_address(file)[1] for file in files}) != 1:
        raise ConfigurationError("The keys must all be in one bucket, and all be URLs or none")
    with open_store(files[0], **options) as (store, _):
        paths = [store.locate(split_address(file)[2]) for file in files]
        found = in_parallel(lambda path: retry(lambda: store.stat(path)), paths, store.workers)
        missing = [store.url(path) for path, entry in zip(paths, found, strict=True) if not entry]
        if missing and not missing_ok:
            raise NotFoundError(f"There is no file {listing(missing)}")
        yield FileSet(files[0], store, "", [entry for entry in found if entry])
