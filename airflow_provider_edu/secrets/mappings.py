"""Says which folder of Parameter Store holds which connection."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError, listing

if TYPE_CHECKING:
    from airflow_provider_edu.hooks.parameter_store import ParameterStore

_FIELDS = {"url": "host", "key": "login", "secret": "password"}
_TENANT = "{tenant_code}"


@dataclass
class Secrets:
    """The folders found for each connection id, and the prefixes under which no tenant was found."""

    store: "ParameterStore"
    folders: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    empty_prefixes: list[str] = field(default_factory=list)

    def connection(self, conn_id: str) -> dict[str, str]:
        """Read the fields of one connection."""
        folder, *others = folders = sorted(self.folders[conn_id])
        if others:
            raise ConfigurationError(
                f"{listing(folders)} all map to {conn_id}. Give them different ids in the mappings."
            )
        values = {leaf: value.strip() for leaf, value in self.store.read(folder).items()}
        if missing := [leaf for leaf in _FIELDS if not values.get(leaf)]:
            raise ConfigurationError(f"{folder} has no value for {listing(missing)}, which {conn_id} needs.")
        return {"conn_type": "http", **{name: values[leaf] for leaf, name in _FIELDS.items()}}


class Mappings:
    """
    Maps folders that hold the parameters ``url``, ``key`` and ``secret`` to ``http`` connections.

    :param connection_mapping: The connection id for each folder.
    :param prefix_year_mapping: The year for each prefix. The path's next part is a tenant, unless
        ``{tenant_code}`` stands for it in the prefix. Its connection is ``edfi_<tenant>_<year>``.
    :param tenant_mapping: The name in ids for a tenant. Otherwise its dashes and spaces become ``_``.
    :param join_numbers: Whether ``york_1`` becomes ``york1``, for a tenant that isn't renamed.
    """

    def __init__(
        self,
        connection_mapping: Mapping[str, str] | None = None,
        prefix_year_mapping: Mapping[str, int | str] | None = None,
        tenant_mapping: Mapping[Any, Any] | None = None,
        join_numbers: bool = True,
    ) -> None:
        if not connection_mapping and not prefix_year_mapping:
            raise ConfigurationError("Give connection_mapping, prefix_year_mapping or both.")
        self.ids = _as_text("connection_mapping", connection_mapping)
        self.years = _as_text("prefix_year_mapping", prefix_year_mapping)
        self.tenants = _as_text("tenant_mapping", tenant_mapping)
        self.join_numbers = join_numbers

    def find(self, store: "ParameterStore", only: str | None = None) -> Secrets:
        """Look for every connection, or only where the one with this id could be. Nothing is decrypted."""
        found, names_below = Secrets(store), cache(store.names)
        for prefix, conn_id in self.ids.items():
            found.folders[conn_id].add(_absolute(prefix))
        for prefix, year in self.years.items():
            if only is None or (only.startswith("edfi_") and only.endswith(f"_{year}")):
                tenants = _tenant_folders(prefix, names_below)
                if not tenants:
                    found.empty_prefixes.append(prefix)
                for tenant, folder in tenants.items():
                    found.folders[f"edfi_{self._tenant_code(tenant)}_{year}"].add(folder)
        return found

    def _tenant_code(self, tenant: str) -> str:
        if tenant in self.tenants:
            return self.tenants[tenant]
        code = re.sub("[- ]", "_", tenant)
        return re.sub(r"_(\d+)$", r"\1", code) if self.join_numbers else code


def _tenant_folders(prefix: str, names_below: Callable[[str], Iterable[str]]) -> dict[str, str]:
    template = _absolute(prefix if _TENANT in prefix else f"{prefix.rstrip('/')}/{_TENANT}")
    before, *after = template.split(_TENANT)
    folder = f"{re.escape(before)}(?P<tenant>[^/]+){'(?P=tenant)'.join(map(re.escape, after))}"
    pattern = re.compile(f"(?P<folder>{folder})/(?:{'|'.join(_FIELDS)})")
    matches = map(pattern.fullmatch, names_below(before.rpartition("/")[0] or "/"))
    return {match["tenant"]: match["folder"] for match in matches if match}


def _absolute(path: str) -> str:
    return f"/{path.strip('/')}"


def _as_text(argument: str, mapping: Mapping[Any, Any] | None) -> dict[str, str]:
    """YAML gives years and tenant codes as numbers."""
    if not isinstance(mapping or {}, Mapping):
        raise ConfigurationError(f"{argument} must be a mapping.")
    if blank := [key for key, value in (mapping or {}).items() if value in (None, "")]:
        raise ConfigurationError(f"{argument} has no value for {listing(blank)}.")
    return {str(key): str(value) for key, value in (mapping or {}).items()}
