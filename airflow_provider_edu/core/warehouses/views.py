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
