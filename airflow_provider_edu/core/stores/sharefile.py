"""ShareFile as a store: ``sharefile:///Folder/file.csv``."""

from __future__ import annotations

import logging
import posixpath
import threading
from collections.abc import Generator, Iterable
from datetime import datetime

from airflow_provider_edu.core.stores.base import Entry, Listing, Store, spooled
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError
from airflow_provider_edu.hooks.sharefile import Item, SharefileHook
from airflow_provider_edu.hooks.support.sharefile_session import kind_of

log = logging.getLogger(__name__)

# What a download needs to know of a listed item.
_KEPT = ("odata.type", "Id", "FileName", "FileSizeBytes", "Hash")


class SharefileStore(Store):
    """Each version of a file has its own item id, which is the entry's version."""

    workers = 32
    ignores_case = True
    restores_old_versions = True

    def open(self) -> None:
        if self.host:
            raise ConfigurationError(
                "A ShareFile address starts with three slashes: sharefile:///Folder/file"
            )
        self.hook = SharefileHook(self.require_conn_id())
        self.hook.log_in()
        self._files: dict[str | None, Item] = {}
        self._display_paths: dict[str, str] = {}
        self._listed_folders: dict[str, list[Item]] = {}
        self._target_folders: dict[str, str] = {}
        self._making_folders = threading.RLock()

    def close(self) -> None:
        self.hook.close()

    def list(self, folder: str) -> Listing:
        listed = self._listed_folders.pop(folder, [])
        if len(listed) > 1:
            raise ConfigurationError(
                f"Several folders are called {self.url(folder)}. Rename one, or give the id of the one "
                "you mean as the connection's root folder"
            )
        item = listed[0] if listed else self.hook.find_item(folder)
        if not item or kind_of(item) == "File":
            raise NotFoundError(f"There is no folder {self.url(folder)}")
        files: dict[str, Entry] = {}
        folders: dict[str, list[Item]] = {}
        # Oldest first: of two versions, listed because one arrived between pages, the newer stays.
        for child in sorted(
            self.hook.get_children(item["Id"]), key=lambda child: child.get("CreationDate", "")
        ):
            path = folder + child["FileName" if kind_of(child) == "File" else "Name"]
            if kind_of(child) == "File":
                files[path] = self._entry(path, child)
                if child["Name"] != child["FileName"]:
                    self._display_paths[path] = folder + child["Name"]
            elif kind_of(child) == "Folder":
                folders.setdefault(f"{path}/", []).append(child)
            else:
                log.info("Leaving out %s, which is a %s", self.url(path), kind_of(child))
        self._listed_folders.update(folders)
        return Listing([*files.values()], [*folders])

    def stat(self, path: str) -> Entry | None:
        item = self.hook.find_item(path)
        if not item and path in self._display_paths:
            item = self.hook.find_item(self._display_paths[path])
        return self._entry(path, item) if item and kind_of(item) == "File" else None

    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        return self.hook.stream(self._files[entry.version])

    def upload(self, chunks: Iterable[bytes], entry: Entry) -> None:
        folder, name = posixpath.split(entry.path)
        with spooled(chunks) as stream:
            self.hook.upload_stream(self._make_folder(folder), name, stream)

    def delete(self, entry: Entry) -> None:
        self.hook.delete(str(entry.version))
        if self.stat(entry.path):
            log.warning("%s has another version, which stays and will be listed next", self.url(entry.path))

    def _entry(self, path: str, item: Item) -> Entry:
        self._files[item["Id"]] = {key: item.get(key) for key in _KEPT}
        # The time of the upload. ClientModifiedDate is whatever the uploader's disk said.
        return Entry(path, item["FileSizeBytes"], datetime.fromisoformat(item["CreationDate"]), item["Id"])

    def _make_folder(self, path: str) -> str:
        with self._making_folders:
            if path not in self._target_folders:
                parent, name = posixpath.split(path)
                self._target_folders[path] = (
                    self.hook.folder_id_from_path(path)
                    or self.hook.create_folder(self._make_folder(parent), name)
                    if name
                    else self.hook.get_path_id("/")
                )
            return self._target_folders[path]
