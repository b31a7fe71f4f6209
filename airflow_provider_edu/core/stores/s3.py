"""Amazon S3 and the servers that speak its protocol."""

import mimetypes
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import chain
from typing import Any

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from botocore import exceptions as aws
from botocore.config import Config
from urllib3.exceptions import HTTPError

from airflow_provider_edu.core.stores.base import CHUNK_BYTES, Entry, Listing, Store
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    EduError,
    FileChangedError,
    LoginError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.retrying import TRANSIENT_STATUSES, retry
from airflow_provider_edu.hooks.support.quiet import quietly

PART_BYTES = 8 << 20
_PARTS_IN_FLIGHT = 6
_RANGES_AHEAD = 3
_MOST_PARTS = 10_000
_ORIGIN_TIME = "origin-time"

_ERRORS_BY_CODE: dict[str, type[EduError]] = {
    "BadDigest": TransientError,
    "ConditionalRequestConflict": TransientError,
    "ExpiredToken": LoginError,
    "InvalidAccessKeyId": LoginError,
    "NoSuchBucket": ConfigurationError,
    "NoSuchUpload": ServiceError,
    "RequestTimeout": TransientError,
    "SignatureDoesNotMatch": LoginError,
}
_ERRORS_BY_STATUS: dict[int, type[EduError]] = {
    403: AccessDeniedError,
    404: NotFoundError,
    412: FileChangedError,
    **dict.fromkeys(TRANSIENT_STATUSES, TransientError),
}


class S3Store(Store):
    """
    One bucket: the address's, or else the one in the connection's ``schema``. A path is a key.

    :param hook: A hook to use instead of a plain one, for its ``verify`` and its ``extra_args`` on uploads.
    """

    workers = 64
    pins_version = takes_streams = True

    def __init__(self, scheme: str, host: str, conn_id: str | None, hook: S3Hook | None = None) -> None:
        super().__init__(scheme, host, conn_id)
        self._hook = hook or S3Hook(conn_id)

    def open(self) -> None:
        hook = self._hook
        if self.conn_id and self.conn_id != hook.default_conn_name:
            # The hook would take a mistyped id as leave to use the worker's own credentials.
            hook.get_connection(self.conn_id)
        self.host = self.host or hook.conn_config.schema or ""
        if not self.host:
            raise ConfigurationError("Name the bucket in the s3:// address or in the connection's schema")
        defaults = Config(
            connect_timeout=retrying.TIMEOUT_SECONDS,
            read_timeout=retrying.TIMEOUT_SECONDS,
            max_pool_connections=2 * self.workers,
            retries={"total_max_attempts": 1},
        )
        with self._errors(""), quietly():
            self._client = hook.get_session(hook.region_name).client(
                "s3",
                endpoint_url=hook.conn_config.get_service_endpoint_url("s3"),
                config=defaults.merge(hook.config),
                verify=hook.verify,
            )
        self._client.meta.events.register_last("before-call.s3", _skip_expect)
        self._parts = ThreadPoolExecutor(_PARTS_IN_FLIGHT)
        self._part_slots = threading.Semaphore(_PARTS_IN_FLIGHT)
        mimetypes.guess_type("")  # its first use isn't safe in threads

    def close(self) -> None:
        self._parts.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def locate(self, path: str) -> str:
        return path[1:]

    def url(self, path: str) -> str:
        return f"s3://{self.host}/{path}"

    def identity(self, path: str) -> tuple[str | None, ...]:
        return self._hook.conn_config.get_service_endpoint_url("s3"), self.host, path

    def list(self, folder: str) -> Listing:
        listing = Listing()
        for page in self._pages(Prefix=folder, Delimiter="/"):
            listing.files.extend(_files(page))
            listing.folders.extend(found["Prefix"] for found in page.get("CommonPrefixes", ()))
        return listing

    def walk(self, folder: str, enter: Callable[[str], bool] | None = None) -> Iterator[Entry]:
        if enter:
            return super().walk(folder, enter)
        return chain.from_iterable(map(_files, self._pages(Prefix=folder)))

    def stat(self, path: str) -> Entry | None:
        try:
            found = self._call("head_object", path)
        except NotFoundError:
            return None
        return _entry(path, found["ContentLength"], found)

    def origin_time(self, entry: Entry) -> datetime | None:
        with suppress(KeyError, ValueError):
            return datetime.fromisoformat(self.metadata(entry)[_ORIGIN_TIME])
        return None

    def metadata(self, entry: Entry) -> dict[str, str]:
        """Return an object's own metadata."""
        found = self._call("head_object", entry.path)["Metadata"]
        return {name.lower(): value for name, value in found.items()}

    def tail(self, entry: Entry, size: int) -> bytes:
        """Return an object's last bytes."""
        return b"".join(self._get(entry, Range=f"bytes=-{size}"))

    def select(self, entry: Entry, expression: str) -> Iterator[bytes]:
        """Yield what S3 Select finds in a CSV object."""
        formats: dict[str, Any] = {"InputSerialization": {"CSV": {}}, "OutputSerialization": {"CSV": {}}}
        query = {"Expression": expression, "ExpressionType": "SQL", **formats}
        with self._errors(entry.path):
            for event in self._call("select_object_content", entry.path, **query)["Payload"]:
                if "End" in event:
                    return
                yield event.get("Records", {}).get("Payload", b"")
        raise TransientError(f"{self.url(entry.path)}: the answer of S3 Select was cut short")

    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        size = entry.size or 0
        if size <= PART_BYTES:
            yield from self._get(entry)
            return

        # One connection is held back by its round trips, so several ranges travel at once.
        def read(start: int) -> deque[bytes]:
            wanted = f"bytes={start}-{min(start + PART_BYTES, size) - 1}"
            return retry(lambda: deque(self._get(entry, Range=wanted)))

        ahead: deque[Future[deque[bytes]]] = deque()
        starts = deque(range(0, size, PART_BYTES))
        with ThreadPoolExecutor(_RANGES_AHEAD) as threads:
            while starts or ahead:
                while starts and len(ahead) < _RANGES_AHEAD:
                    ahead.append(threads.submit(read, starts.popleft()))
                chunks = ahead.popleft().result()
                while chunks:
                    yield chunks.popleft()

    def upload(self, chunks: Iterable[bytes], entry: Entry) -> None:
        kind, compression = mimetypes.guess_type(f"/{entry.path}")
        details = {
            "ContentType": kind if kind and not compression else "application/octet-stream",
            "Metadata": {_ORIGIN_TIME: entry.modified.isoformat()} if entry.modified else {},
            **self._hook.extra_args,
        }
        part_bytes = max(PART_BYTES, (entry.size or 0) // _MOST_PARTS + 1)
        parts = _in_parts(chunks, part_bytes)
        if entry.size is None:
            first = next(parts)
            if len(first) < part_bytes:  # Then it is the only one, and can be sent again.
                retry(lambda: self._call("put_object", entry.path, Body=first, **details))
                return
            parts = chain([first], parts)
        if entry.size is not None and entry.size <= part_bytes:
            self._call("put_object", entry.path, Body=b"".join(parts), **details)
        else:
            self._upload_parts(parts, entry.path, details)

    def delete(self, entry: Entry) -> None:
        try:
            self._call("delete_object", entry.path, IfMatch=entry.version)
        except (AccessDeniedError, _UnsupportedError):
            # The condition needs leave to read, and a server that knows it. The file was just checked.
            self._call("delete_object", entry.path)

    def _upload_parts(self, parts: Iterator[bytes], key: str, details: dict[str, Any]) -> None:
        checked = self._client.meta.config.request_checksum_calculation == "when_supported"
        checksum = {"ChecksumAlgorithm": "CRC32"} if checked else {}

        def begin() -> str:
            self._abort_unfinished(key)
            return retry(lambda: self._call("create_multipart_upload", key, **details, **checksum))[
                "UploadId"
            ]

        def send(number: int, body: bytes) -> dict[str, Any]:
            part = {"UploadId": upload_id.result(), "PartNumber": number, "Body": body, **checksum}
            reply = retry(lambda: self._call("upload_part", key, **part))
            return {"PartNumber": number, **{k: reply[k] for k in ("ETag", "ChecksumCRC32") if k in reply}}

        def done(part: Future[dict[str, Any]]) -> None:
            self._part_slots.release()
            if part.cancelled() or part.exception():
                failed.append(part)

        upload_id = self._parts.submit(begin)  # while the first part is being read
        sent: deque[Future[dict[str, Any]]] = deque()
        failed: deque[Future[dict[str, Any]]] = deque()
        try:
            for number, body in enumerate(parts, 1):
                self._part_slots.acquire()
                sent.append(self._parts.submit(send, number, body))
                sent[-1].add_done_callback(done)
                if failed:
                    break
            receipts = {"Parts": [part.result() for part in sent]}
            self._call(
                "complete_multipart_upload", key, UploadId=upload_id.result(), MultipartUpload=receipts
            )
        except Exception:
            wait(sent)
            with suppress(EduError):
                self._call("abort_multipart_upload", key, UploadId=upload_id.result())
            raise

    def _abort_unfinished(self, key: str) -> None:
        """Drop the parts that a killed attempt left, which no listing shows but the bill does."""
        with suppress(ServiceError), self._errors(key), quietly():
            for upload in self._client.list_multipart_uploads(Bucket=self.host, Prefix=key).get(
                "Uploads", ()
            ):
                if upload["Key"] == key:
                    self._call("abort_multipart_upload", key, UploadId=upload["UploadId"])

    def _get(self, entry: Entry, **arguments: str) -> Iterator[bytes]:
        body = self._call("get_object", entry.path, IfMatch=entry.version, **arguments)["Body"]
        with self._errors(entry.path), closing(body):
            yield from body.iter_chunks(CHUNK_BYTES)

    def _pages(self, **arguments: str) -> Iterator[dict[str, Any]]:
        def read() -> dict[str, Any]:
            with self._errors(arguments["Prefix"]), quietly():
                return self._client.list_objects_v2(Bucket=self.host, **arguments)

        while True:
            yield (page := retry(read))
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def _call(self, method: str, key: str, **arguments: Any) -> dict[str, Any]:
        with self._errors(key), quietly():
            return getattr(self._client, method)(Bucket=self.host, Key=key, **arguments)

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        url = self.url(key)
        try:
            yield
        except aws.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            other = _UnsupportedError if status in (400, 501) else ServiceError
            kind = _ERRORS_BY_CODE.get(code) or _ERRORS_BY_STATUS.get(status, other)
            if kind is FileChangedError:
                raise FileChangedError(f"{url} changed after it was listed. Run the task again") from None
            raise kind(f"{url}: S3 answered {error.operation_name} with {code} (HTTP {status})") from None
        except (aws.NoCredentialsError, aws.PartialCredentialsError):
            raise LoginError(f"{url}: there are no AWS credentials. Give the file a conn_id") from None
        except (aws.ParamValidationError, UnicodeError):
            raise ConfigurationError(f"{url!r} isn't a valid bucket and key") from None
        except (aws.BotoCoreError, HTTPError) as error:
            passing = (aws.ConnectionError, aws.HTTPClientError, aws.IncompleteReadError, HTTPError)
            kind = TransientError if isinstance(error, (*passing, aws.ChecksumError)) else ServiceError
            raise kind(f"{url}: {type(error).__name__}") from None


class _UnsupportedError(ServiceError):
    """The server didn't understand a request."""


def _skip_expect(params: dict[str, Any], **_: Any) -> None:
    # "Expect: 100-continue" would double the round trips of a small upload.
    params["headers"].pop("Expect", None)


def _entry(key: str, size: int, found: dict[str, Any]) -> Entry:
    # Some servers list with fractions of a second, which HEAD doesn't have.
    return Entry(key, size, found["LastModified"].replace(microsecond=0), found["ETag"])


def _files(page: dict[str, Any]) -> Iterator[Entry]:
    objects = page.get("Contents", ())
    return (_entry(found["Key"], found["Size"], found) for found in objects if not found["Key"].endswith("/"))


def _in_parts(chunks: Iterable[bytes], part_bytes: int) -> Iterator[bytes]:
    """Join chunks into parts of at least a size. There is always one, and the last may be shorter."""
    held: list[bytes] = []
    size = count = 0
    for chunk in chunks:
        held.append(chunk)
        size += len(chunk)
        # Parts grow, so that a stream of unknown size doesn't run out of them.
        if size >= max(part_bytes, PART_BYTES * (count // 1000)):
            part, held, size, count = b"".join(held), [], 0, count + 1
            yield part
    if size or not count:
        yield b"".join(held)
