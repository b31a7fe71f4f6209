"""The description of a source in Agile Data Engine: which entity its files feed, and how they are read."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from airflow_provider_edu.exceptions import ConfigurationError

Name = Annotated[str, Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True, frozen=True)


class Attributes(_Section):
    """Where a source's files go, and how they are grouped into manifests."""

    ade_source_system: Name
    ade_source_entity: Name
    batch_from_file_path_regex: re.Pattern[str] | None = None
    path_replace: Name | None = None
    path_replace_with: str | None = None
    single_file_manifest: bool = False
    max_files_in_manifest: Annotated[int, Field(ge=1)] | None = None

    @field_validator("batch_from_file_path_regex")
    @classmethod
    def _has_groups(cls, pattern: re.Pattern[str] | None) -> re.Pattern[str] | None:
        if pattern and not pattern.groups:
            raise ValueError("put the batch's digits in one or more (groups)")
        return pattern

    @model_validator(mode="after")
    def _replacement_is_whole(self) -> Self:
        if (self.path_replace is None) != (self.path_replace_with is None):
            raise ValueError("give both path_replace and path_replace_with, or neither")
        return self


class ManifestParameters(_Section):
    """How ADE reads the files of a manifest."""

    format: Literal["CSV", "JSON", "XML", "UNKNOWN", "PARQUET", "AVRO"]
    columns: list[str] | None = None
    compression: Literal["GZIP", "BZIP2", "LZOP"] | None = None
    delim: Literal["COMMA", "TAB", "SEMICOLON", "PIPE", "HASH"] | None = None
    fullscanned: bool | None = None
    skiph: Annotated[int, Field(ge=0)] | None = None


class Source(_Section):
    """A source's configuration, checked. Keys of the user's own are allowed at every level."""

    id: Name
    attributes: Attributes
    manifest_parameters: ManifestParameters

    @classmethod
    def parse(cls, source: "Mapping[str, Any] | Source") -> Self:
        """Check a configuration, and name every key that is wrong."""
        try:
            return cls.model_validate(source)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, ('source', *e['loc'])))}: {e['msg']}" for e in error.errors())
            raise ConfigurationError("; ".join(faults)) from None

    def entry(self, file: str | Mapping[str, Any]) -> dict[str, Any]:
        """Return the manifest entry for a file's URL, or complete one that has at least ``sourceFile``."""
        entry: dict[str, Any] = dict(file) if isinstance(file, Mapping) else {"sourceFile": file}
        url = entry.get("sourceFile")
        if not url or not isinstance(url, str):
            raise ConfigurationError(f"Source {self.id}: each entry needs a file's URL as its sourceFile")
        if self.attributes.path_replace:
            entry["sourceFile"] = url.replace(
                self.attributes.path_replace, self.attributes.path_replace_with or ""
            )
        if pattern := self.attributes.batch_from_file_path_regex:
            match = pattern.search(url)
            digits = "".join(match.groups("")) if match else ""
            if not digits.isdecimal():
                raise ConfigurationError(
                    f"source.attributes.batch_from_file_path_regex: {pattern.pattern} finds no batch number "
                    f"in {url.partition('?')[0]}. Its groups must match digits only"
                )
            entry["batch"] = int(digits)
        return entry
