"""The assets that stand for named tables and files."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Table


def asset(reference: File | Table) -> Asset:
    """Return the asset that ``aql`` tasks update when they write a table or a file, to schedule a DAG on."""
    if not (uri := _uri(reference)):
        raise ConfigurationError("Only a File or a named Table, without a template in it, has an asset")
    return Asset(uri)


def assets_in(values: Iterable[Any]) -> list[Asset]:
    """Return the assets of those values that have one."""
    return [Asset(uri) for uri in dict.fromkeys(map(_uri, values)) if uri]


def _uri(value: Any) -> str | None:
    # With a scheme of our own, an asset can't clash with a user's that has the same address and another
    # name, which would fail the task. Airflow leaves "x-" schemes alone, so it loads no provider for them.
    if isinstance(value, Table) and not value.temp:
        parts = [value.conn_id, value.metadata.database, value.metadata.schema, value.name]
        if all(map(_is_fixed, parts)):
            conn_id, *names = (quote(part or "", safe="") for part in parts)
            return f"x-edu+table://{conn_id}/{'/'.join(filter(None, names))}"
    elif isinstance(value, File) and _is_fixed(value.path) and _is_fixed(value.conn_id):
        shown = str(value)  # It lacks the secret of a signed address.
        scheme, _, path = shown.partition("://") if "://" in shown else ("file", "", shown)
        host, slash, rest = path.partition("/")
        place = quote(f"{host.rpartition('@')[2]}{slash}{rest}".lstrip("/"), safe="/*:")
        return f"x-edu+{scheme.lower()}://{quote(value.conn_id or '', safe='')}/{place}"
    return None


def _is_fixed(part: Any) -> bool:
    return part is None or (isinstance(part, str) and "{{" not in part and "{%" not in part)
