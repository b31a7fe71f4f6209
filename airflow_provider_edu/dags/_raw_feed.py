"""What the factories that fill raw tables have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airflow_provider_edu.dags.feed import Feed
from airflow_provider_edu.model import File, Metadata, Table

RUN_FOLDER = "{{ ds_nodash }}/{{ ts_nodash }}"

#: The factories' scripts write JSON lines, whatever they name their files.
SCRIPT_OUTPUT = {"filetype": "ndjson"}


def run_folder(tenant_code: object, api_year: object, resource: str) -> str:
    """Return the folder of one run's files, in the lake or on disk."""
    return f"{tenant_code}/{api_year}/{RUN_FOLDER}/{resource}/"


@dataclass(frozen=True)
class RawTables:
    """A schema of raw tables, and the lake that keeps their files."""

    conn_id: str
    database: str | None
    schema: str | None
    lake_conn_id: str | None = None
    feed_options: Mapping[str, Any] | None = None

    def table(self, name: str) -> Table:
        """Return a table, reading its names as unquoted SQL does: in any letter case."""
        metadata = Metadata(self.schema and self.schema.lower(), self.database and self.database.lower())
        return Table(name.lower(), self.conn_id, metadata)

    def feed(self, tenant_code: object, api_year: object, domain: str, resource: str, **options: Any) -> Feed:
        """Return the feed that takes a resource through the lake into ``<domain>__<resource>``."""
        lake = File(f"s3:///{run_folder(tenant_code, api_year, resource)}", self.lake_conn_id)
        usual: dict[str, Any] = {
            "target": self.table(f"{domain}__{resource}"),
            "scope": {"tenant_code": str(tenant_code), "api_year": str(api_year)},
            "shape": "raw",
            "lake": lake if self.lake_conn_id else None,
        }
        return Feed(resource, **usual | options | dict(self.feed_options or {}))
