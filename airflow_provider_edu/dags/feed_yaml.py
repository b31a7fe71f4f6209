"""Builds DAGs of feeds from a YAML file."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, get_type_hints

from airflow.sdk import DAG
from pydantic import ConfigDict, TypeAdapter, ValidationError

from airflow_provider_edu.core.feeds.spec import Scope
from airflow_provider_edu.dags.ea_custom_dag import DAG_KEYWORDS
from airflow_provider_edu.dags.feed import Feed, Transform
from airflow_provider_edu.dags.feed_dag import FeedDag
from airflow_provider_edu.dags.yaml_config import read_yaml
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Metadata, Table

MAX_FEEDS = 10_000

_PLACEHOLDER = re.compile(r"(?<!\{)\{(\w+)\}(?!\})")
_NESTED: dict[tuple[type, str], type] = {
    (Feed, "source"): File,
    (Feed, "lake"): File,
    (Feed, "reject_file"): File,
    (Feed, "target"): Table,
    (Feed, "transform_script"): Transform,
    (File, "layout"): File,
}


def dags_from_yaml(path: str | Path) -> dict[str, DAG]:
    """Return a file's DAGs by id. In a DAG file, write ``globals().update(dags_from_yaml(path))``."""
    return {built.dag.dag_id: built.dag for built in feed_dags_from_yaml(path)}


def feed_dags_from_yaml(path: str | Path) -> list[FeedDag]:
    """Build each DAG under the file's key ``dags``. Its other keys are free to hold anchors."""
    document = read_yaml(path)
    with _at(f"{path}: dags"):
        dags = _mapping(document.get("dags") if isinstance(document, dict) else None)
    return [_dag(str(dag_id), settings, f"{path}: dags.{dag_id}") for dag_id, settings in dags.items()]


def _dag(dag_id: str, given: Any, key: str) -> FeedDag:
    with _at(key):
        settings = dict(_mapping(given))
    _refuse_unknown(
        settings, [*DAG_KEYWORDS - {"dag_id"}, "feeds", "slack_conn_id", "schedule_interval"], key
    )
    with _at(f"{key}.feeds"):
        definitions = _mapping(settings.pop("feeds", None))
    feeds: list[Feed] = []
    for name, definition in definitions.items():
        for feed in _feeds(str(name), definition, f"{key}.feeds.{name}"):
            feeds.append(feed)
            if len(feeds) > MAX_FEEDS:
                raise ConfigurationError(f"{key}.feeds: there are over {MAX_FEEDS:,}, which is the limit")
    with _at(key, Exception):  # Airflow refuses a wrong schedule or default with errors of many kinds.
        built = FeedDag(dag_id, feeds, **settings)
        built.dag.validate()
    return built


def _feeds(name: str, given: Any, key: str) -> Iterator[Feed]:
    """Yield a feed for each combination of the values under ``for_each``, which join its scope."""
    with _at(key):
        definition = dict(_mapping(given))
    with _at(f"{key}.for_each"):
        axes = _adapter(dict[str, list[str | int]]).validate_python(
            definition.pop("for_each", {}), strict=True
        )
        if empty := [axis for axis, values in axes.items() if not values]:
            raise ConfigurationError(f"{empty[0]} has no values")
    with _at(f"{key}.scope"):
        fixed = _adapter(Scope).validate_python(definition.get("scope") or {}, strict=True)
    for values in product(*axes.values()):
        scope = dict(zip(axes, values, strict=True)) | dict(fixed)
        yield _build(Feed, _filled({"name": name, **definition, "scope": scope}, scope, key), key)


def _filled(value: Any, scope: Mapping[str, Any], key: str) -> Any:
    """Put the scope's values in place of ``{tenant_code}`` and its like."""
    if isinstance(value, dict):
        return {name: _filled(item, scope, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, scope, key) for item in value]
    if not isinstance(value, str):
        return value
    if unknown := [name for name in _PLACEHOLDER.findall(value) if name not in scope]:
        raise ConfigurationError(f"{key}: {{{unknown[0]}}} is in neither for_each nor scope")
    return _PLACEHOLDER.sub(lambda found: str(scope[found[1]]), value)


def _build(cls: Any, given: Any, key: str) -> Any:
    """Make a dataclass from a mapping, checking each value against its field's type."""
    with _at(key):
        values = {
            name: value
            for name, value in _mapping(given).items()
            if value is not None or name == "skip_footer"
        }
    if cls is Table:
        flat = {part: values.pop(part, None) for part in ("schema", "database")}
        if "metadata" in values and any(flat.values()):
            raise ConfigurationError(f"{key}.metadata: give schema and database here or beside it, not both")
        values["metadata"] = _build(Metadata, values.get("metadata", flat), key)
    hints = _hints(cls)
    _refuse_unknown(values, list(hints), key)
    for name, value in values.items():
        nested = _NESTED.get((cls, name))
        if nested and (isinstance(value, dict) or (cls is Feed and nested is not Transform)):
            values[name] = _build(
                nested,
                {"path": value} if nested is File and isinstance(value, str) else value,
                f"{key}.{name}",
            )
        elif name != "metadata":
            with _at(f"{key}.{name}"):
                values[name] = _adapter(hints[name]).validate_python(value)
    for field in dataclasses.fields(cls):
        if field.name not in values and field.default is field.default_factory:
            raise ConfigurationError(f"{key}.{field.name}: this key is required")
    with _at(key):
        return cls(**values)


@cache
def _hints(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))


def _mapping(value: Any) -> Mapping[Any, Any]:
    if not (isinstance(value, dict) and value):
        raise ConfigurationError("this must be a mapping with keys")
    return value


def _refuse_unknown(values: Mapping[Any, Any], known: list[str], key: str) -> None:
    for name in values.keys() - known:
        likely = difflib.get_close_matches(str(name), known, 1)
        raise ConfigurationError(
            f"{key}.{name}: there is no such key" + (f". Is it {likely[0]}?" if likely else "")
        )


@contextmanager
def _at(key: str, errors: type[Exception] = ConfigurationError) -> Iterator[None]:
    """Make an error name the key that it is about."""
    try:
        yield
    except ValidationError as error:
        raise ConfigurationError(f"{key}: {error.errors()[0]['msg']}") from None
    except errors as error:
        raise ConfigurationError(f"{key}: {error}") from None
