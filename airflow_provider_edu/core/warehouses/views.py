"""Views that stand in the way of a replace."""

from collections.abc import Sequence

from airflow_provider_edu.exceptions import CheckError, listing
from airflow_provider_edu.model import Table


class DependentViewError(CheckError):
    """
    A table's new shape would break views.

    :param table: The table.
    :param views: The views' names.
    """

    def __init__(self, table: Table, views: Sequence[str]) -> None:
        super().__init__(
            f"Replacing {table} would change columns that view {listing(views)} needs. "
            'Change or drop the view, or keep the table\'s shape with if_exists="truncate"'
        )


def redirected(definition: str, home: tuple[str, str], table: tuple[str, ...], stand_in: str) -> str | None:
    """
    Return a Snowflake view's query with a stand-in for one of its tables, or None if it doesn't read that.

    :param definition: The view's ``CREATE`` statement.
    :param home: The view's database and schema.
    :param table: The table's database, schema and name, as stored.
    :param stand_in: The other table's name for SQL.
    """
    import sqlglot
    from sqlglot import exp
    from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

    try:
        query = sqlglot.parse_one(definition, dialect="snowflake").expression
    except sqlglot.errors.SqlglotError:
        return None
    if not isinstance(query, exp.Query):
        return None
    query = normalize_identifiers(query, dialect="snowflake")
    local_names = {cte.alias for cte in query.find_all(exp.CTE)}
    found = False
    for source in list(query.find_all(exp.Table)):
        if source.name and (source.db or source.name not in local_names):
            parts = (source.catalog or home[0], source.db or home[1], source.name)
            found |= parts == table
            full = exp.table_(parts[2], parts[1], parts[0], quoted=True)
            other = exp.to_table(stand_in, dialect="snowflake") if parts == table else full
            other.set("alias", source.args.get("alias") or exp.TableAlias(this=source.this))
            source.replace(other)
    return query.sql(dialect="snowflake") if found else None
