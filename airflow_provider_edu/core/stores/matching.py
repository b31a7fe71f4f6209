"""Finds the files that a path means: one file, a folder or a glob."""

import posixpath
import re
from fnmatch import fnmatchcase

from airflow_provider_edu.core.stores.base import Entry, Store
from airflow_provider_edu.hooks.retrying import retry

_CLUTTER = re.compile(r"(?:^|/)(?:__MACOSX/|\._|~\$|(?:\.DS_Store|Thumbs\.db|desktop\.ini)$)")


class Glob:
    """
    A pattern over paths. ``*``, ``?`` and ``[...]`` stay within one name, and ``**`` spans folders.

    :param pattern: The pattern. One that ends in ``/`` means everything below the folders that it matches.
    """

    def __init__(self, pattern: str) -> None:
        parts = (f"{pattern}**" if pattern.endswith("/") else pattern).split("/")
        fixed = next((index for index, part in enumerate(parts) if is_glob(part)), len(parts) - 1)
        self.root = "".join(f"{part}/" for part in parts[:fixed])
        self._parts = parts[fixed:] + ["*"] * (parts[-1] == "**")

    def matches(self, path: str) -> bool:
        """Tell whether a file below the root matches."""
        return len(self._parts) in self._reached(path[len(self.root) :])

    def may_hold(self, folder: str) -> bool:
        """Tell whether a match could be somewhere in a folder below the root."""
        return any(position < len(self._parts) for position in self._reached(folder[len(self.root) : -1]))

    def _reached(self, relative: str) -> set[int]:
        """Follow every way through the pattern at once, so that many ``**`` cost no backtracking."""
        positions = self._past_stars({0})
        for name in relative.split("/"):
            positions = self._past_stars(
                {
                    position + (part != "**")
                    for position, part in enumerate(self._parts)
                    if position in positions and (name == part or fnmatchcase(name, part))
                }
            )
        return positions

    def _past_stars(self, positions: set[int]) -> set[int]:
        for position, part in enumerate(self._parts):
            if part == "**" and position in positions:
                positions.add(position + 1)
        return positions


def is_clutter(path: str) -> bool:
    """Tell whether a file is one that macOS, Windows or Office leaves in folders."""
    return _CLUTTER.search(path) is not None


def is_glob(path: str) -> bool:
    """Tell whether a path has a wildcard."""
    return any(mark in path for mark in "*?[")


def is_folder(path: str) -> bool:
    """Tell whether a path within a store names a folder. A bucket's root is the empty path."""
    return not path or path.endswith("/")


def find(store: Store, path: str, or_folder: bool = False) -> tuple[str, list[Entry]]:
    """Return the folder that a path's files are relative to, and the files."""
    root = path[: len(path) - len(posixpath.basename(path))]
    found: list[Entry] = []
    # A name such as "scores [final].csv" is taken at its word first.
    if "*" not in path or not store.can_list:
        if not is_folder(path) or not store.can_list:
            if entry := retry(lambda: store.stat(path)):
                return root, [entry]
            root = f"{path}/" if or_folder else root
        if store.can_list and (or_folder or is_folder(path)):
            found = list(store.walk(root))
    if not found and store.can_list and is_glob(path):
        glob = Glob(path)
        root = glob.root
        found = [entry for entry in store.walk(root, glob.may_hold) if glob.matches(entry.path)]
    return root, found
