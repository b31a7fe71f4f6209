"""Merges by UPDATE and INSERT, which need no constraint and mean the same on every warehouse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_provider_edu.core.warehouses.columns import Columns, Stage, names
from airflow_provider_edu.core.warehouses.conversions import converted
from airflow_provider_edu.core.warehouses.modes import Merge
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, listing

if TYPE_CHECKING:
    from airflow_provider_edu.core.warehouses.writing import Write


class Merger:
    """
    Staged rows with one row to a key, ready to merge. Making one fails if a key is repeated.

    :param write: The write that they belong to.
    :param mode: How to merge.
    :param stage: The rows.
    :param target: The table's columns, new ones included.
    """

    def __init__(self, write: Write, mode: Merge, stage: Stage, target: Columns) -> None:
        self.write, self.warehouse, self.mode = write, write.warehouse, mode
        self.columns = [target[key] for key in stage.columns]
        self.keys = [target[key] for key in dict.fromkeys(name.lower() for name in mode.keys)]
        self.newest = target[mode.newest_by.lower()].sql if mode.newest_by else None
        self.source = f"({converted(self.warehouse, stage, target)}) AS s"
        if mode.newest_by and target[mode.newest_by.lower()].is_text:
            self._check_text_order()
        repeated, *self.has_nulls = self._survey()
        if repeated and self.newest:
            self.source = f"{write.stage_query(self._newest_rows()).sql} AS s"
            repeated, *_ = self._survey()
        if repeated:
            advice = (
                f"Their rows differ, but tie for the greatest {mode.newest_by}"
                if self.newest
                else "Remove the repeats, or name the column that picks the newest in newest_by"
            )
            raise CheckError(
                f"The rows for {write.table} repeat {repeated:,} of their keys ({listing(mode.keys)}). "
                + advice
            )

    @staticmethod
    def check_names(mode: Merge, columns: Columns) -> None:
        """Refuse a merge that these columns can't make."""
        if isinstance(mode.keys, str) or not mode.keys:
            raise ConfigurationError("A merge needs a list of one or more key columns")
        if mode.if_conflicts not in ("update", "ignore", "exception"):
            raise ConfigurationError(
                f"if_conflicts must be update, ignore or exception, not {mode.if_conflicts!r}"
            )
        needed = [*mode.keys, mode.newest_by] if mode.newest_by else mode.keys
        if missing := [name for name in needed if name.lower() not in columns]:
            raise ConfigurationError(f"The merge needs columns that its source lacks: {listing(missing)}")

    def _check_text_order(self) -> None:
        """Refuse text that doesn't sort as it should: "9/30" comes after "10/15", and "9" after "10"."""
        values = f"SELECT {self.newest} AS v FROM {self.source}"
        if str(self.mode.newest_by).lower() in self.warehouse.columns_of(self.write.table):
            values += f" UNION ALL SELECT {self.newest} FROM {self.write.target}"
        traits = (
            "v LIKE '19__-__%' OR v LIKE '20__-__%'",
            "(v LIKE '19%' OR v LIKE '20%') AND TRANSLATE(SUBSTRING(v, 3, 1), '/.- ', '') <> ''",
            "TRANSLATE(v, '/.- ', '') = v",
            "v LIKE '____19__' OR v LIKE '____20__'",
        )
        always = ", ".join(f"COUNT(CASE WHEN {trait} THEN 1 END) = COUNT(v)" for trait in traits)
        [(is_iso, has_year_first, is_unbroken, has_year_last, has_one_length)] = self.warehouse.rows(
            f"SELECT {always}, MIN(LENGTH(v)) = MAX(LENGTH(v)) FROM ({values}) AS n"
        )
        if not (is_iso or (has_one_length and (has_year_first or (is_unbroken and not has_year_last)))):
            raise CheckError(
                f"newest_by would compare {self.mode.newest_by} as text, which sorts 9/30 after 10/15. "
                f"Give it a type, in the source and in {self.write.table}"
            )

    def _survey(self) -> list[int]:
        """Count the repeated keys, and then the nulls in each key column."""
        keys = names(self.keys)
        nulls = ", ".join(f"COUNT(*) - COUNT({key.sql})" for key in self.keys)
        groups = f"SELECT {keys}, COUNT(*) AS _edu_rows FROM {self.source} GROUP BY {keys}"
        query = f"SELECT COUNT(CASE WHEN _edu_rows > 1 THEN 1 END), {nulls} FROM ({groups}) AS g"
        return list(self.warehouse.rows(query)[0])

    def _newest_rows(self) -> str:
        rank = f"RANK() OVER (PARTITION BY {names(self.keys)} ORDER BY {self.newest} DESC NULLS LAST)"
        ranked = f"SELECT s.*, {rank} AS _edu_rank FROM {self.source}"
        return f"SELECT DISTINCT {names(self.columns)} FROM ({ranked}) AS r WHERE _edu_rank = 1"

    def merge(self) -> None:
        """Change the table. The caller holds its lock, in a transaction."""
        warehouse, target = self.warehouse, self.write.target
        # Plain equality can use an index, and is enough for a key that the source has no null in.
        matches = " AND ".join(
            warehouse.null_safe_equal(f"t.{key.sql}", f"s.{key.sql}", key)
            if has_nulls
            else f"t.{key.sql} = s.{key.sql}"
            for key, has_nulls in zip(self.keys, self.has_nulls, strict=True)
        )
        if self.mode.if_conflicts == "exception" and (
            conflicts := warehouse.count(f"{self.source} JOIN {target} AS t ON {matches}")
        ):
            raise CheckError(
                f"{self.write.table} already has {conflicts:,} of the keys ({listing(self.mode.keys)}). "
                "Set if_conflicts to update or ignore to allow that"
            )
        changes = ", ".join(f"{c.sql} = s.{c.sql}" for c in self.columns if c not in self.keys)
        if self.mode.if_conflicts == "update" and changes:
            newer = f" AND (t.{self.newest} IS NULL OR s.{self.newest} >= t.{self.newest})"
            warehouse.run(
                f"UPDATE {target} AS t SET {changes} FROM {self.source} "
                f"WHERE {matches}{newer if self.newest else ''}"
            )
        present = f"(SELECT {names(self.keys)}, 1 AS _edu_found FROM {target}) AS t"
        warehouse.run(
            f"INSERT INTO {target} ({names(self.columns)}) SELECT s.* FROM {self.source} "
            f"LEFT JOIN {present} ON {matches} WHERE t._edu_found IS NULL"
        )
