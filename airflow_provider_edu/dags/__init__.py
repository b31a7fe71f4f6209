"""Feeds and DAG factories. ``EACustomDAG`` is a DAG; each factory holds one in ``.dag``."""

from typing import TYPE_CHECKING

from airflow_provider_edu._lazy import lazy_attributes

if TYPE_CHECKING:
    from airflow_provider_edu.dags.airflow_db_clean_dag import AirflowDBCleanDAG
    from airflow_provider_edu.dags.aws_param_store_to_airflow_dag import AWSParamStoreToAirflowDAG
    from airflow_provider_edu.dags.dbt_snapshot_dag import DbtSnapshotDag
    from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG
    from airflow_provider_edu.dags.feed import Feed, Transform
    from airflow_provider_edu.dags.feed_dag import FeedDag
    from airflow_provider_edu.dags.feed_yaml import dags_from_yaml
    from airflow_provider_edu.dags.run_dbt_airflow_dag import RunDbtDag
    from airflow_provider_edu.dags.s3_to_snowflake_dag import S3ToSnowflakeDag
    from airflow_provider_edu.dags.sftp_to_snowflake_dag import SFTPToSnowflakeDag
    from airflow_provider_edu.dags.sharefile_custom_users_dag import LoadSharefileCustomUsersDag
    from airflow_provider_edu.dags.snowflake_keypair_rotation_dag import SnowflakeKeypairRotationDag
    from airflow_provider_edu.dags.update_dbt_docs_dag import UpdateDbtDocsDag
    from airflow_provider_edu.dags.yaml_config import read_yaml

__all__ = [
    "AWSParamStoreToAirflowDAG",
    "AirflowDBCleanDAG",
    "DbtSnapshotDag",
    "EACustomDAG",
    "Feed",
    "FeedDag",
    "LoadSharefileCustomUsersDag",
    "RunDbtDag",
    "S3ToSnowflakeDag",
    "SFTPToSnowflakeDag",
    "SnowflakeKeypairRotationDag",
    "Transform",
    "UpdateDbtDocsDag",
    "dags_from_yaml",
    "read_yaml",
]

# A DAG file pays only for the factory that it names.
__getattr__ = lazy_attributes(
    __name__,
    {
        "AWSParamStoreToAirflowDAG": "aws_param_store_to_airflow_dag",
        "AirflowDBCleanDAG": "airflow_db_clean_dag",
        "DbtSnapshotDag": "dbt_snapshot_dag",
        "EACustomDAG": "ea_custom_dag",
        "Feed": "feed",
        "FeedDag": "feed_dag",
        "LoadSharefileCustomUsersDag": "sharefile_custom_users_dag",
        "RunDbtDag": "run_dbt_airflow_dag",
        "S3ToSnowflakeDag": "s3_to_snowflake_dag",
        "SFTPToSnowflakeDag": "sftp_to_snowflake_dag",
        "SnowflakeKeypairRotationDag": "snowflake_keypair_rotation_dag",
        "Transform": "feed",
        "UpdateDbtDocsDag": "update_dbt_docs_dag",
        "dags_from_yaml": "feed_yaml",
        "read_yaml": "yaml_config",
    },
)
