"""Reads YAML as deployments write it."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml

from airflow_provider_edu.exceptions import ConfigurationError

MAX_BYTES = 1_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 20


class _Loader(yaml.SafeLoader):
    """Safe YAML with ``!timedelta``, in which ``0123`` stays text and a repeated key is an error."""

    def construct_number(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"-?(?:0|[1-9][0-9]*)", node.value) else str(node.value)

    def construct_timedelta(self, node: yaml.ScalarNode) -> timedelta:
        try:
            return timedelta(seconds=float(node.value))
        except (TypeError, ValueError, OverflowError):
            raise yaml.MarkedYAMLError(
                problem="!timedelta takes seconds", problem_mark=node.start_mark
            ) from None

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value} is there twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Merges of merges would otherwise multiply their keys.
        node.value = list({id(key): (key, value) for key, value in reversed(node.value)}.values())[::-1]


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("!timedelta", _Loader.construct_timedelta)


def read_yaml(path: str | Path) -> Any:
    """Read a file of configuration, with anchors and ``!timedelta``."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ConfigurationError(f"{path} is over {MAX_BYTES:,} bytes, which is the limit")
        with open(path, "rb") as stream:
            document = yaml.load(stream, _Loader)
    except (OSError, yaml.YAMLError, ValueError) as error:
        raise ConfigurationError(f"Can't read {path}: {error}") from None
    except RecursionError:
        raise ConfigurationError(
            f"{path} is nested over {MAX_DEPTH} levels deep, which is the limit"
        ) from None
    level, count = [document], 0
    for _ in range(MAX_DEPTH):
        parents = [node for node in level if isinstance(node, dict | list)]
        if (count := count + sum(map(len, parents))) > MAX_VALUES:
            raise ConfigurationError(f"{path} expands to over {MAX_VALUES:,} values, which is the limit")
        level = [child for node in parents for child in (node.values() if isinstance(node, dict) else node)]
    if level:
        raise ConfigurationError(f"{path} is nested over {MAX_DEPTH} levels deep, which is the limit")
    return document
