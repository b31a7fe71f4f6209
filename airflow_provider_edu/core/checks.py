"""Checks a table's rows, in the vocabulary of common.sql's check operators but without showing a value."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa

from airflow_provider_edu.core.columns import Columns
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.streams import tuples
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, WarehouseError, listing
from airflow_provider_edu.model import Table

_COUNTS = {
    "null_check": "COUNT(*) - COUNT({0})",
    "distinct_check": "COUNT(DISTINCT {0})",
    "unique_check": "COUNT({0}) - COUNT(DISTINCT {0})",
}
_MEASURES = {**_COUNTS, "min": "MIN({0})", "max": "MAX({0})"}
# Each comparison, and the direction in which a tolerance moves its bound.
_BOUNDS = {
    "greater_than": [(operator.gt, -1)],
    "geq_to": [(operator.ge, -1)],
    "less_than": [(operator.lt, 1)],
    "leq_to": [(operator.le, 1)],
    "equal_to": [(operator.ge, -1), (operator.le, 1)],
}


@dataclass
class _Subject:
    columns: Columns
    identifier: str
    quote: Callable[[str], str]
    query: Callable[[str], pa.RecordBatchReader]

    def rows(self, *clauses: str | None) -> str:
        conditions = " AND ".join(f"({clause}\n)" for clause in clauses if clause)
        return f"{self.identifier} WHERE {conditions}" if conditions else self.identifier

    def row(self, sql: str) -> list[Any]:
        return list(next(tuples(self.query(sql).read_all().to_batches())))


def check_columns(
    dataset: Table | pa.Table,
    column_mapping: Mapping[str, Mapping[str, Mapping[str, Any]]],
    partition_clause: str | None = None,
    accept_none: bool = True,
) -> None:
    """Measure columns, with one scan per partition, and raise :class:`CheckError` listing all that fail."""
    partitions: dict[str | None, list[tuple[str, str, Mapping[str, Any]]]] = {}
    for column, checks in column_mapping.items():
        for check, bounds in checks.items():
            _validate(column, check, bounds)
            partitions.setdefault(bounds.get("partition_clause"), []).append((column, check, bounds))
    if not partitions:
        raise ConfigurationError("column_mapping holds no check")
    failures = []
    with _open(dataset) as subject:
        for clause, group in partitions.items():
            names = subject.columns.find([column for column, _, _ in group])
            measures = ", ".join(
                f"{_MEASURES[check].format(subject.quote(names[index]))} AS measure_{index}"
                for index, (_, check, _) in enumerate(group)
            )
            results = subject.row(f"SELECT {measures} FROM {subject.rows(partition_clause, clause)}")
            for (column, check, bounds), result in zip(group, results, strict=True):
                if not _within(result, bounds, accept_none, f"{check} of {column}"):
                    # The least or greatest value is some row's own, so only counts are shown.
                    found = f"{result:,}, " if check in _COUNTS else ""
                    wanted = " and ".join(f"{name} {bounds[name]}" for name in _BOUNDS if name in bounds)
                    failures.append(f"{check} of {column} is {found}not {wanted}")
    _report(subject, failures)


def check_table(
    dataset: Table | pa.Table,
    checks: Mapping[str, Mapping[str, str]],
    partition_clause: str | None = None,
    accept_none: bool = False,
) -> None:
    """Test conditions on each row or on all together, and raise :class:`CheckError` listing all that fail."""
    if not checks or not all(isinstance(it, Mapping) and it.get("check_statement") for it in checks.values()):
        raise ConfigurationError('checks must look like {"name": {"check_statement": "COUNT(*) > 0"}}')
    failures = []
    with _open(dataset) as subject:
        for name, check in checks.items():
            tested, passed = subject.row(
                "SELECT COUNT(*) AS tested, COUNT(passed) AS passed FROM ("
                f"SELECT CASE WHEN {check['check_statement']}\nTHEN 1 END AS passed "
                f"FROM {subject.rows(partition_clause, check.get('partition_clause'))}) AS outcomes"
            )
            if passed < tested:
                failures.append(
                    f"{name} fails on {tested - passed:,} of {tested:,} rows" if tested > 1 else name
                )
            elif not (tested or accept_none):
                failures.append(f"{name} has no row to test")
    _report(subject, failures)


def _validate(column: str, check: str, bounds: Mapping[str, Any]) -> None:
    if check not in _MEASURES:
        raise ConfigurationError(f"The check of {column} must be one of {listing([*_MEASURES])}: {check!r}")
    allowed = {*_BOUNDS, "tolerance", "partition_clause"}
    if not (isinstance(bounds, Mapping) and bounds.keys() & _BOUNDS and bounds.keys() <= allowed):
        raise ConfigurationError(
            f"{check} of {column} takes one or more of {listing([*_BOUNDS])}, "
            "and may take tolerance and partition_clause"
        )


def _within(result: Any, bounds: Mapping[str, Any], accept_none: bool, what: str) -> bool:
    limits = {name: bounds[name] for name in _BOUNDS if name in bounds}
    if result is None:
        if not (accept_none and all(isinstance(limit, int | float | Decimal) for limit in limits.values())):
            return False
        result = 0
    tolerance = Decimal(str(bounds.get("tolerance") or 0))
    result = _comparable(result, result)
    try:
        for name, limit in limits.items():
            limit = _comparable(limit, result)
            for compare, direction in _BOUNDS[name]:
                if not compare(result, limit + direction * abs(limit) * tolerance if tolerance else limit):
                    return False
    except (TypeError, ValueError, ArithmeticError):
        raise ConfigurationError(
            f"The bounds for {what} can't be compared with its {type(result).__name__} value"
        ) from None
    return True


def _comparable(value: Any, like: Any) -> Any:
    if isinstance(like, int | float | Decimal) and not isinstance(like, bool):
        return Decimal(str(value))  # So that 0.1 equals 0.1.
    return type(like).fromisoformat(value) if isinstance(like, date) and isinstance(value, str) else value


def _report(subject: _Subject, failures: list[str]) -> None:
    if failures:
        raise CheckError(f"Checks failed on {subject.columns.table}: {listing(failures)}")


@contextmanager
def _open(dataset: Table | pa.Table) -> Iterator[_Subject]:
    if isinstance(dataset, Table):
        with open_warehouse(dataset.conn_id) as warehouse:
            columns = Columns.of(dataset, warehouse)
            yield _Subject(columns, warehouse.identifier(dataset), warehouse.quote, warehouse.query)
        return
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        # DuckDB renames columns that differ only in case.
        names = connection.register("frame", dataset).table("frame").columns
        spelled = dict(zip(dataset.column_names, names, strict=True))
        try:
            yield _Subject(
                Columns(Table("the frame"), dataset.column_names),
                "frame",
                lambda name: '"{}"'.format(spelled[name].replace('"', '""')),
                lambda sql: connection.sql(sql).to_arrow_reader(),
            )
        except duckdb.Error as error:
            about_sql = isinstance(error, duckdb.ParserException | duckdb.BinderException)
            raise WarehouseError(
                f"The check's SQL failed: {error if about_sql else type(error).__name__}"
            ) from None
