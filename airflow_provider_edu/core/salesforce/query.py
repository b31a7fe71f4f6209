"""Streams the rows of a SOQL query, from a Bulk job or from the REST API."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.csv

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.types import parse_type
from airflow_provider_edu.core.salesforce.fields import Field, arrow_type, convert, find_field
from airflow_provider_edu.core.salesforce.soql import selection
from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.exceptions import ConfigurationError, ServiceError, listing
from airflow_provider_edu.hooks.salesforce import SalesforceHook

_BLOCK_BYTES = 8 << 20  # A row must fit, and an object's long text fields hold 1.6 million characters.
_encode_json = msgspec.json.Encoder(decimal_format="number").encode


class SalesforceQuery:
    """
    A SOQL query as a source of rows: ``export(SalesforceQuery(hook, soql).read(), File(...))``.

    :param hook: The org.
    :param soql: The query.
    :param include_deleted: Whether to add deleted and archived records.
    :param types: Types for fields, in place of those that the object's description gives.
    """

    def __init__(
        self,
        hook: SalesforceHook,
        soql: str,
        include_deleted: bool = False,
        types: Mapping[str, str] | None = None,
    ) -> None:
        self.hook, self.soql, self.include_deleted = hook, soql, include_deleted
        self._selection = selection(soql)
        self._types = {name.lower(): parse_type(kind) for name, kind in (types or {}).items()}

    def read(self) -> pa.RecordBatchReader:
        """Run the query, and return its rows."""
        return self.rows(self.start())

    def start(self) -> str | None:
        """Start a Bulk job and return its id, or ``None`` if the query needs the REST API."""
        self.hook.describe_object(self._selection.object_name)
        return self.hook.start_job(self.soql, self.include_deleted)

    def rows(self, job_id: str | None) -> pa.RecordBatchReader:
        """Return the rows of a job once it is done, or without one those that the REST API gives."""
        total, schema, text = self._from_job(job_id) if job_id else self._from_rest()
        if unknown := sorted(self._types.keys() - {name.lower() for name in schema.names}):
            raise ConfigurationError(f"types names fields that the query does not return: {listing(unknown)}")
        schema = pa.schema(
            (column.name, self._types.get(column.name.lower(), column.type)) for column in schema
        )
        return pa.RecordBatchReader.from_batches(schema, self._typed(text, schema, total))

    def _typed(
        self, text: Iterator[Sequence[pa.Array]], schema: pa.Schema, total: int
    ) -> Iterator[pa.RecordBatch]:
        source, done = f"Salesforce {self._selection.object_name}", 0
        for columns in text:
            typed = [
                convert(cells, column, source, done + 1)
                for cells, column in zip(columns, schema, strict=True)
            ]
            done += len(typed[0])
            yield pa.RecordBatch.from_arrays(typed, schema=schema)
        if done != total:
            raise ServiceError(f"{source}: the query found {total:,} rows, but {done:,} arrived")

    def _describe(self, path: str) -> Field | None:
        """Describe a result's column, unless a function or an alias made it."""
        if self._selection.has_field_set or path.lower() in map(str.lower, self._selection.paths):
            return find_field(self.hook, self._selection.object_name, path)
        return None

    def _from_job(self, job_id: str) -> tuple[int, pa.Schema, Iterator[Sequence[pa.Array]]]:
        total = self.hook.wait_for_job(job_id)
        pages = self._pages(job_id)
        first = next(pages)
        with first.open(encoding="utf-8-sig") as file:
            header = [name.strip('"') for name in file.readline().strip().split(",") if name]
        # Bulk promises no order of columns.
        order = {path.lower(): place for place, path in enumerate(self._selection.paths)}
        names = header or self._selection.paths
        if all(name.lower() in order for name in names):
            names = sorted(names, key=lambda name: order[name.lower()])
        types = [arrow_type(field) if (field := self._describe(name)) else pa.string() for name in names]
        text = (columns for page in chain([first], pages) for columns in _read_page(page, names, job_id))
        return total, pa.schema(zip(names, types, strict=True)), text

    def _pages(self, job_id: str) -> Iterator[Path]:
        """Yield each page as a file, while the next one downloads."""
        with scratch_folder() as folder, ThreadPoolExecutor(1) as downloader:
            paths = (folder / f"{number}.csv" for number in count())
            page = next(paths)
            locator = self.hook.download_page(job_id, None, page)
            while locator:
                following = next(paths)
                download = downloader.submit(
                    copy_context().run, self.hook.download_page, job_id, locator, following
                )
                yield page
                page.unlink()
                page, locator = following, download.result()
            yield page

    def _from_rest(self) -> tuple[int, pa.Schema, Iterator[Sequence[pa.Array]]]:
        pages = self.hook.query_pages(self.soql, self.include_deleted)
        first = next(pages)
        if first["totalSize"] and first["done"] and not first["records"]:
            raise ConfigurationError("COUNT() gives no rows to write. Select COUNT(Id) instead.")
        columns = []
        for path in self._rest_paths(first["records"]):
            if field := self._describe(path):
                columns.append((field["name"], arrow_type(field)))
            else:
                columns.append((path, _type_of(_values(first["records"], path))))
        text = (
            [_as_text(_values(page["records"], path)) for path, _ in columns]
            for page in chain([first], pages)
        )
        return first["totalSize"], pa.schema(columns), text

    def _rest_paths(self, records: list[dict[str, Any]]) -> list[str]:
        """Name columns by a record's keys, and a parent's fields by the query: a parent may be null."""
        selected = self._selection.paths
        if not records:
            return selected or ["Id"]
        paths: list[str] = []
        for key in records[0]:
            if key != "attributes":
                paths += [path for path in selected if path.lower().startswith(f"{key.lower()}.")] or [key]
        return paths


def _read_page(page: Path, names: Sequence[str], job_id: str) -> Iterator[Sequence[pa.Array]]:
    if not page.stat().st_size:
        return
    try:
        with pyarrow.csv.open_csv(
            page,
            pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                null_values=[""],
                strings_can_be_null=True,
            ),
        ) as batches:
            yield from (batch.columns for batch in batches)
    except (pa.ArrowInvalid, pa.ArrowKeyError):
        raise ServiceError(f"Salesforce sent a page of Bulk job {job_id} that is not whole CSV") from None


def _values(records: list[dict[str, Any]], path: str) -> list[Any]:
    values: list[Any] = records
    for name in path.lower().split("."):
        # A query may spell a name in any case, and each kind of parent has its own fields.
        spellings = (
            {key.lower(): key for value in filter(None, values) for key in value} if "." in path else {}
        )
        key = spellings.get(name, path)
        values = [value and value.get(key) for value in values]
    return values


def _type_of(values: list[Any]) -> pa.DataType:
    """Type a column that no description covers, such as a count."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int}:
        return pa.int64()
    return pa.float64() if kinds and kinds <= {int, Decimal} else pa.string()


def _as_text(values: list[Any]) -> pa.Array:
    text = [value if value is None or type(value) is str else _encode_json(_bare(value)) for value in values]
    return strings.without_empty(pa.array(text, pa.string()))


def _bare(value: Any) -> Any:
    """Strip the API's wrapping from an address, a parent or the rows of a subquery."""
    if not isinstance(value, dict):
        return value
    if "records" in value:
        return [_bare(record) for record in value["records"]]
    return {key: _bare(inner) for key, inner in value.items() if key != "attributes"}
