"""Lets any task pull our references and frames from XCom, even in a DAG that never imports this package."""

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk.serde import allow_class

from airflow_provider_edu.model import allow_in_xcom
from airflow_provider_edu.operators.results import PackedFrame

allow_in_xcom()
allow_class(PackedFrame)


class EduPlugin(AirflowPlugin):
    """Adds nothing itself: Airflow imports this module in every task."""

    name = "edu"
