"""Lets any task pull a ``File`` or ``Table`` from XCom, even in a DAG that never imports this package."""

from airflow.plugins_manager import AirflowPlugin

import airflow_provider_edu.model  # noqa: F401  (importing it allows its classes)


class EduPlugin(AirflowPlugin):
    """Adds nothing itself: Airflow imports this module in every task."""

    name = "edu"
