"""Talks to Salesforce: descriptions, REST queries and Bulk 2.0 query jobs."""

from __future__ import annotations

import csv
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeVar

import requests
from airflow.sdk import BaseHook
from simple_salesforce import Salesforce

from airflow_provider_edu.exceptions import (
    ConfigurationError,
    EduError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks.disk import disk_errors, drafting
from airflow_provider_edu.hooks.retrying import retry
from airflow_provider_edu.hooks.support.salesforce_login import SalesforceSession
from airflow_provider_edu.hooks.support.sessions import check_reply, reaching

T = TypeVar("T")

_RUNNING = ("UploadComplete", "InProgress")
_ROWS_PER_PAGE = 50_000
_QUOTA_CODES = ("REQUEST_LIMIT_EXCEEDED", "LIMIT_EXCEEDED")


class SalesforceRefusal(ServiceError):
    """Salesforce won't do a request as it is written."""


def api_name(name: str) -> str:
    """Return the name of an object or a field if it is one, so that it can be written into SOQL or a URL."""
    if not re.fullmatch(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", str(name), re.ASCII):
        raise ConfigurationError(f"{name!r} is not a Salesforce API name, such as Contact or Grade__c")
    return name


class SalesforceHook(BaseHook):
    """
    Connects to Salesforce by JWT, client credentials or password.

    :param conn_id: A ``salesforce`` connection. One made for the official provider works as it is.
    """

    conn_name_attr = "conn_id"
    default_conn_name = "salesforce_default"
    conn_type = "salesforce"
    hook_name = "Salesforce"

    def __init__(self, conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.conn_id = conn_id
        self._descriptions: dict[str, dict[str, Any]] = {}

    @cached_property
    def conn(self) -> Salesforce:
        """The simple-salesforce client, logged in."""
        session = SalesforceSession(self.get_connection(self.conn_id))
        session.log_in()
        return Salesforce(
            session_id=session.token, instance=session.instance, version=session.version, session=session
        )

    def get_conn(self) -> Salesforce:
        """Return the simple-salesforce client. It logs in again when its session ends."""
        return self.conn

    def test_connection(self) -> tuple[bool, str]:
        """Log in and make one request."""
        try:
            self.now()
        except EduError as error:
            return False, str(error)
        return True, f"Connected to {self.conn.sf_instance}"

    def now(self) -> datetime:
        """Return the time by Salesforce's clock, which is the one that stamps records."""
        date = self._call("Asking Salesforce the time", "GET", "", lambda reply: reply.headers["Date"])
        return parsedate_to_datetime(date)

    def describe_object(self, obj: str) -> dict[str, Any]:
        """Return an object's description."""
        if (key := api_name(obj).lower()) not in self._descriptions:
            try:
                self._descriptions[key] = self._call(
                    f"Describing {obj}", "GET", f"sobjects/{obj}/describe", _json
                )
            except NotFoundError:
                raise NotFoundError(
                    f"Salesforce has no object {obj}, or this login may not read it. Custom ones end in __c."
                ) from None
        return self._descriptions[key]

    def get_available_fields(self, obj: str) -> list[str]:
        """Return the names of an object's fields."""
        return [field["name"] for field in self.describe_object(obj)["fields"]]

    def get_object_from_salesforce(self, obj: str, fields: Iterable[str]) -> dict[str, Any]:
        """Return these fields of all of an object's records, as :meth:`make_query` does."""
        return self.make_query(f"SELECT {', '.join(map(api_name, fields))} FROM {api_name(obj)}")

    def make_query(self, query: str, include_deleted: bool = False) -> dict[str, Any]:
        """Return a query's ``totalSize`` and all its ``records``, in memory."""
        pages = list(self.query_pages(query, include_deleted, number=float))
        records = [record for page in pages for record in page["records"]]
        return {"totalSize": pages[0]["totalSize"], "done": True, "records": records}

    def query_pages(
        self, soql: str, include_deleted: bool = False, number: Callable[[str], Any] = Decimal
    ) -> Iterator[dict[str, Any]]:
        """Yield the pages of a REST query. ``number`` reads the numbers that are not whole."""

        def pages(page: dict[str, Any]) -> Iterator[dict[str, Any]]:
            while True:
                # The rows of a subquery have pages of their own.
                for value in (value for record in page["records"] for value in record.values()):
                    if isinstance(value, dict) and "records" in value:
                        records = [record for more in pages(value) for record in more["records"]]
                        value.update(records=records, done=True)
                        value.pop("nextRecordsUrl", None)
                yield page
                if page["done"]:
                    return
                page = get(page["nextRecordsUrl"])

        def get(path: str, **query: str) -> dict[str, Any]:
            return self._call("Querying Salesforce", "GET", path, lambda r: _json(r, number), params=query)

        return pages(get(_operation(include_deleted), q=soql))

    def start_job(self, soql: str, include_deleted: bool = False) -> str | None:
        """Start a Bulk query and return its job's id, or ``None`` if Bulk refuses the query."""
        job = {"operation": _operation(include_deleted), "query": soql}
        try:
            return self._call("Starting a Bulk query", "POST", "jobs/query", _json, json=job)["id"]
        except SalesforceRefusal as refusal:
            # No list of what Bulk refuses is complete. If the query itself is wrong, REST will say so too.
            self.log.info("%s. Using REST instead.", str(refusal).rstrip("."))
            return None

    def get_job(self, job_id: str) -> dict[str, Any]:
        """Return a Bulk job's ``state`` and counts."""
        return self._call(f"Checking Bulk job {job_id}", "GET", f"jobs/query/{job_id}", _json)

    def final_state(self, job_id: str) -> str | None:
        """Return ``JobComplete``, ``Failed`` or ``Aborted``, or ``None`` while the job runs."""
        state = self.get_job(job_id)["state"]
        return None if state in _RUNNING else state

    def wait_for_job(self, job_id: str, poll_interval: float = 10.0) -> int:
        """Wait for a Bulk job, and return how many rows it found. A failed or aborted job raises."""
        wait = 0.25
        while (job := self.get_job(job_id))["state"] in _RUNNING:
            time.sleep(wait := min(wait * 2, poll_interval))
        if job["state"] != "JobComplete":
            reason = _without_query(job.get("errorMessage") or "")
            raise ServiceError(f"Salesforce's Bulk job {job_id} ended as {job['state']}. {reason}".strip())
        return job["numberRecordsProcessed"]

    def abort_job(self, job_id: str) -> None:
        """Stop a Bulk job, unless it has ended."""
        with suppress(SalesforceRefusal, NotFoundError):
            self._call(
                f"Aborting Bulk job {job_id}",
                "PATCH",
                f"jobs/query/{job_id}",
                _json,
                json={"state": "Aborted"},
            )

    def download_page(self, job_id: str, locator: str | None, target: Path) -> str | None:
        """Save one page of a finished job's CSV, and return the next page's locator if there is one."""

        def save(reply: requests.Response) -> str:
            with target.open("wb") as file:
                file.writelines(reply.iter_content(1 << 20))
            return reply.headers.get("Sforce-Locator", "")

        query = {"locator": locator, "maxRecords": _ROWS_PER_PAGE}
        following = self._call(
            f"Reading Bulk job {job_id}", "GET", f"jobs/query/{job_id}/results", save, params=query
        )
        return None if following in ("null", "") else following

    def write_object_to_file(
        self,
        query_results: list[dict[str, Any]],
        filename: str,
        fmt: str = "csv",
        coerce_to_timestamp: bool = False,
        record_time_added: bool = False,
    ) -> None:
        """
        Write the ``records`` of :meth:`make_query` to a local file, with values as Salesforce spelled them.

        :param query_results: The records.
        :param filename: The file, which is replaced once the new one is complete.
        :param fmt: ``csv``, ``json`` or ``ndjson``.
        :param coerce_to_timestamp: Whether to write dates and times as Unix seconds.
        :param record_time_added: Whether to add ``time_fetched_from_salesforce``, in Unix seconds.
        """
        if fmt.lower() not in _RECORD_WRITERS:
            raise ConfigurationError(f"fmt must be one of {', '.join(_RECORD_WRITERS)}, not {fmt!r}")
        added = {"time_fetched_from_salesforce": time.time()} if record_time_added else {}
        rows = [(self._with_unix_times(row) if coerce_to_timestamp else row) | added for row in query_results]
        for row in rows:
            row.pop("attributes", None)
        with (
            drafting(filename) as draft,
            disk_errors(filename),
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            _RECORD_WRITERS[fmt.lower()](rows, file)

    def _with_unix_times(self, record: dict[str, Any]) -> dict[str, Any]:
        return record | {
            name: datetime.fromisoformat(record[name]).replace(tzinfo=UTC).timestamp()
            for field in self.describe_object(record["attributes"]["type"])["fields"]
            if field["type"] in ("date", "datetime") and record.get(name := field["name"])
        }

    def _call(
        self, what: str, method: str, path: str, read: Callable[[requests.Response], T], **options: Any
    ) -> T:
        """Send a request and ``read`` its reply, both again if either breaks off."""
        client = self.conn
        url = f"https://{client.sf_instance}{path}" if path.startswith("/") else client.base_url + path
        headers = {"Authorization": client.headers["Authorization"]}

        def attempt() -> T:
            with (
                reaching(what),
                client.session.request(method, url, headers=headers, stream=True, **options) as reply,
            ):
                _check(reply, what)
                return read(reply)

        return retry(attempt)


def _operation(include_deleted: bool) -> str:
    return "queryAll" if include_deleted else "query"


def _json(reply: requests.Response, number: Callable[[str], Any] = float) -> Any:
    return reply.json(parse_float=number)


def _check(reply: requests.Response, what: str) -> None:
    if reply.ok:
        return
    try:
        code, message = reply.json()[0]["errorCode"], reply.json()[0]["message"]
    except (ValueError, LookupError, TypeError):
        code = message = ""
    detail = f"{code}: {_without_query(message)}" if code else ""
    if code in _QUOTA_CODES:
        raise ServiceError(f"{what}: the org has used up its API allowance. {detail}")
    if reply.status_code == 400:
        raise SalesforceRefusal(f"{what}: {detail or 'HTTP 400'}")
    if reply.status_code in (406, 420):
        raise TransientError(f"{what}: HTTP {reply.status_code}")
    if reply.status_code in (414, 431):
        detail = "The query is too long for the REST API. Select fewer fields."
    check_reply(reply, what, detail)


def _without_query(message: str) -> str:
    """Drop the piece of the query that Salesforce quotes before its explanation, as it may hold values."""
    return " ".join(message[max(message.rfind("ERROR at Row"), 0) :].split())


def _write_csv(rows: list[dict[str, Any]], file: IO[str]) -> None:
    writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row))
    writer.writeheader()
    for row in rows:
        writer.writerow({name: json.dumps(v) if isinstance(v, dict | bool) else v for name, v in row.items()})


_RECORD_WRITERS: Mapping[str, Callable[[list[dict[str, Any]], IO[str]], None]] = {
    "csv": _write_csv,
    "json": json.dump,
    "ndjson": lambda rows, file: file.writelines(f"{json.dumps(row)}\n" for row in rows),
}
