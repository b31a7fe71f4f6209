"""The verbs that do the provider's work. They are plain Python, for any task or script."""

from typing import TYPE_CHECKING

from airflow_provider_edu._lazy import lazy_attributes

if TYPE_CHECKING:
    from airflow_provider_edu.core.copying import copy
    from airflow_provider_edu.core.exporting import export
    from airflow_provider_edu.core.loading import load
    from airflow_provider_edu.core.reading import read
    from airflow_provider_edu.core.receipts import LoadResult

__all__ = ["LoadResult", "copy", "export", "load", "read"]

# A DAG file that names a verb must not pay for Arrow.
__getattr__ = lazy_attributes(
    __name__,
    {
        "copy": "copying",
        "export": "exporting",
        "load": "loading",
        "LoadResult": "receipts",
        "read": "reading",
    },
)
