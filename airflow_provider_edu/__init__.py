"""An Apache Airflow provider for education data teams."""

from typing import TYPE_CHECKING

from airflow_provider_edu._lazy import lazy_attributes

if TYPE_CHECKING:
    from airflow_provider_edu.model import Column, File, FileType, Metadata, Query, Table

__version__ = "0.1.0"
__all__ = ["Column", "File", "FileType", "Metadata", "Query", "Table"]

# Airflow imports this package while it is itself starting, before its SDK can be imported.
__getattr__ = lazy_attributes(__name__, dict.fromkeys(__all__, "model"))
