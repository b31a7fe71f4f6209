"""ShareFile's files and folders, through its v3 API."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx
from airflow.sdk import BaseHook

from airflow_provider_edu.exceptions import (
    AlreadyExistsError,
    ConfigurationError,
    EduError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks.disk import disk_errors, drafting
from airflow_provider_edu.hooks.http import new_client
from airflow_provider_edu.hooks.retrying import retry
from airflow_provider_edu.hooks.support import sharefile_storage as storage
from airflow_provider_edu.hooks.support.sharefile_session import Session, kind_of

Item = dict[str, Any]

_PAGE_SIZE = 1000
_LONGEST_COPY_SECONDS = 3600


class SharefileHook(BaseHook):
    """
    Lists, downloads, uploads, copies and deletes on ShareFile. Items are the API's own dicts.

    :param sharefile_conn_id: The ``sharefile`` connection.
    """

    conn_name_attr = "sharefile_conn_id"
    default_conn_name = "sharefile_default"
    conn_type = "sharefile"
    hook_name = "ShareFile"

    def __init__(self, sharefile_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.sharefile_conn_id = sharefile_conn_id
        self._paths: dict[str, str] = {}

    @cached_property
    def _session(self) -> Session:
        return Session(self.get_connection(self.sharefile_conn_id))

    @property
    def base_url(self) -> str:
        """The API's root URL."""
        return retry(lambda: self._session.root)

    def log_in(self) -> None:
        """Log in now, rather than at the first call."""
        retry(self._session.token)

    def get_conn(self) -> httpx.Client:
        """Return a logged-in client for calls of your own, relative to the API's root."""
        self.log_in()
        return new_client(base_url=self.base_url, auth=self._session)

    def close(self) -> None:
        """Close the hook's connections. It opens new ones if it is used again."""
        if "_session" in vars(self):
            self._session.close()

    def test_connection(self) -> tuple[bool, str]:
        """Log in and read the root folder, trying only once."""
        try:
            return True, f"Logged in, and read the folder {self._read_root()['Name']}"
        except EduError as error:
            return False, str(error)
        finally:
            self.close()

    def item_info(self, id: str) -> Item:
        """Return an item, by its id or an alias such as ``home``."""
        return self._get(_at(id), f"Reading ShareFile item {id}")

    def find_item(self, path: str, folder_id: str | None = None) -> Item | None:
        """Return the item at a path, below ``folder_id`` or the connection's root, or None."""
        start, path = folder_id or self._session.root_folder, "/" + path.strip("/")
        with suppress(NotFoundError):
            if start and path == "/":
                return self.item_info(start)
            address = f"{_at(start) if start else 'Items'}/ByPath"
            return self._get(address, f"Looking up {path} on ShareFile", path=path)
        # A wrong API root or root folder answers 404 too, and must not pass for "no files".
        _ = self._root
        return None

    def get_path_id(self, path: str) -> str:
        """Return the id of the file or folder at a path."""
        if not (item := self.find_item(path)):
            raise NotFoundError(f"ShareFile has nothing at {path}")
        self._paths[item["Id"]] = "/" + path.strip("/")
        return item["Id"]

    def folder_id_from_path(self, folder_path: str) -> str | None:
        """Return the id of the folder at a path, or None if there is no such folder."""
        item = self.find_item(folder_path)
        if not item or kind_of(item) != "Folder":
            return None
        self._paths[item["Id"]] = "/" + folder_path.strip("/")
        return item["Id"]

    def get_children(self, item_id: str) -> list[Item]:
        """Return all that a folder holds directly, each file in its newest version."""
        what = f"Listing ShareFile folder {item_id}"
        return retry(lambda: self._read_pages(f"{_at(item_id)}/Children", what, lambda item: item["Id"]))

    def find_files(self, folder_id: str) -> list[Item]:
        """Return the files in a folder and below it, in the shape of search results."""
        return [item for item in self._walk(folder_id) if kind_of(item) == "File"]

    def find_folders(self, folder_id: str) -> list[Item]:
        """Return the folders below a folder, in the shape of search results."""
        return [item for item in self._walk(folder_id) if kind_of(item) == "Folder"]

    def get_access_controls(self, item_id: str) -> list[Item]:
        """Return the rights granted directly on an item."""
        what = f"Reading the access controls of ShareFile item {item_id}"
        return retry(lambda: self._read_pages(f"{_at(item_id)}/AccessControls", what, repr))

    def get_user(self, user_id: str) -> Item:
        """Return a user."""
        return self._get(_at(user_id, "Users"), f"Reading ShareFile user {user_id}")

    def stream(self, item: Item) -> Generator[bytes, None, None]:
        """Yield a listed file's bytes. After the last, it raises if they differ from its size or MD5."""
        size = item.get("FileSizeBytes") if kind_of(item) == "File" else None
        return storage.download(self._session, _at(item["Id"]), item["FileName"], size, item.get("Hash"))

    def download(self, item_id: str, local_path: str | Path) -> None:
        """Download a file, or a folder as a zip archive. ``local_path`` appears once it is verified."""
        item = self.item_info(item_id)

        def write() -> None:
            with drafting(local_path) as draft, disk_errors(local_path), draft.open("wb") as file:
                file.writelines(self.stream(item))

        retry(write)

    download_to_disk = download

    def file_to_memory(self, item_id: str) -> io.BytesIO:
        """Return a file's verified bytes."""
        item = self.item_info(item_id)
        return io.BytesIO(retry(lambda: b"".join(self.stream(item))))

    def upload_file(self, folder_id: str, local_file: str | Path) -> str:
        """Upload a file under its own name, as the newest version of that name, and return its id."""
        with disk_errors(local_file), open(local_file, "rb") as stream:
            return self.upload_stream(folder_id, os.path.basename(local_file), stream)

    def upload_stream(self, folder_id: str, name: str, stream: IO[bytes]) -> str:
        """Upload the whole of an open file on disk, and return its id."""
        storage.check_name(name)
        upload = storage.Upload(self._session, stream, name)
        return self._once(lambda: upload.send(_at(folder_id)), folder_id, name, upload.md5)

    def create_folder(self, parent_id: str, name: str) -> str:
        """Return the id of a folder, after creating it if it is missing."""
        storage.check_name(name)
        what, options = f"Creating ShareFile folder {name}", {"params": {"overwrite": "false"}}
        address = f"{_at(parent_id)}/Folder"

        def create() -> Item:
            if found := self.find_item(name, parent_id):
                return found
            try:
                return self._session.call("POST", address, what, json={"Name": name}, **options)
            except AlreadyExistsError as error:
                raise TransientError(str(error)) from None

        if kind_of(folder := retry(create)) != "Folder":
            raise AlreadyExistsError(f"{what}: something else has that name")
        return folder["Id"]

    def copy_file(self, item_id: str, item_dest_id: str) -> str:
        """Copy a file into a folder on the server, and return the copy's id once it is there and verified."""
        item = self.item_info(item_id)
        name, what = item["FileName"], f"Copying {item['FileName']} on ShareFile"
        replaced = (self.find_item(name, item_dest_id) or {}).get("Id")
        if replaced == item["Id"]:
            raise ConfigurationError(f"{what}: the destination is the folder that it is in")

        def copy() -> str:
            query = {"targetid": item_dest_id, "overwrite": "true"}
            self._wait_for(self._session.call("POST", f"{_at(item_id)}/Copy", what, params=query), what)
            made = self.find_item(name, item_dest_id) or {"Id": replaced}
            if made["Id"] == replaced or any(
                made.get(key) != item[key]
                for key in ("FileSizeBytes", "Hash")
                if made.get(key) and key in item
            ):
                raise ServiceError(f"{what}: the copy is missing, or differs in size or MD5")
            return made["Id"]

        return self._once(copy, item_dest_id, name, item.get("Hash"))

    def delete(self, item_id: str) -> None:
        """Delete one version of a file, or a folder with all that it holds. What is gone already is fine."""
        what = f"Deleting ShareFile item {item_id}"
        with suppress(NotFoundError):
            reply = retry(
                lambda: self._session.call("DELETE", _at(item_id), what, params=storage.ONE_VERSION)
            )
            self._wait_for(reply, what)

    def _get(self, address: str, what: str, **query: str) -> Item:
        return retry(lambda: self._session.call("GET", address, what, params=query))

    @cached_property
    def _root(self) -> Item:
        return retry(self._read_root)

    def _read_root(self) -> Item:
        what = f"Reading the root folder of connection {self.sharefile_conn_id!r}"
        try:
            return self._session.call("GET", _at(self._session.root_folder or "allshared"), what)
        except NotFoundError:
            raise ConfigurationError(f"{what}: HTTP 404. Check its API URL and root folder") from None

    def _read_pages(self, address: str, what: str, identity: Callable[[Item], str]) -> list[Item]:
        """Read a feed until a page is empty: neither a short page nor a missing link proves its end."""
        found: dict[str, Item] = {}
        query, skip, total = {"$top": str(_PAGE_SIZE), "$skip": "0"}, 0, 0
        while True:
            feed = self._get(address, what, **query)
            page, known = feed["value"], len(found)
            found.update((identity(item), item) for item in page)
            count = int(feed.get("odata.count") or 0)
            # A removal moves later items onto pages that were already read.
            if len(page) < count < total or (page and len(found) == known and count > known):
                raise TransientError(f"{what}: it changed while it was read, or its pages repeat")
            if len(found) == known:
                return list(found.values())
            total, skip = count if count > len(page) else total, skip + len(page)
            # Only a link's offsets are used, so that it can't lead to another host.
            link = feed.get("odata.nextLink") or feed.get("odata.nextlink") or ""
            query = {"$top": str(_PAGE_SIZE), **httpx.URL(link).params, "$skip": str(skip)}

    def _walk(self, folder_id: str) -> Iterator[Item]:
        top = self.item_info(folder_id)
        folders = [(top, self._paths.get(folder_id, f"/{top['Name']}"))]
        for folder, path in folders:
            for item in self.get_children(folder["Id"]):
                if kind_of(item) == "Folder":
                    folders.append((item, posixpath.join(path, item["Name"])))
                yield item | {
                    "ItemID": item["Id"],
                    "Size": item.get("FileSizeBytes"),
                    "MD5": item.get("Hash"),
                    "ParentID": folder["Id"],
                    "ParentName": folder["Name"],
                    "ParentSemanticPath": path,
                }

    def _once(self, make: Callable[[], str], folder_id: str, name: str, md5: str | None) -> str:
        """Retry making a file. A failed attempt may have made it, so look for it before each repeat."""
        attempted = False

        def attempt() -> str:
            nonlocal attempted
            there = self.find_item(name, folder_id) if attempted and md5 else None
            if there and (there.get("Hash") or "").lower() == str(md5).lower():
                return there["Id"]
            attempted = True
            return make()

        return retry(attempt)

    def _wait_for(self, reply: Item, what: str) -> None:
        """If a reply says that the work goes on in the background, wait for it to succeed."""

        def look() -> str:
            state = self._get(_at(reply["Id"], "AsyncOperations"), what)["State"]
            if state not in ("Success", "Failure", "Canceled"):
                raise TransientError(f"{what}: not finished yet")
            return state

        if kind_of(reply) == "AsyncOperation" and reply.get("State") != "Success":
            state = retry(look, max_seconds=_LONGEST_COPY_SECONDS)
            if state != "Success":
                raise ServiceError(f"{what}: it ended as {state}")


def _at(key: str, entity: str = "Items") -> str:
    """Return an API address. Without a key it would mean the home folder."""
    if not key:
        raise ConfigurationError("A ShareFile id is empty")
    return f"{entity}({quote(str(key), safe='')})"
